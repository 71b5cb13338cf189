// Which nodes of a hierarchy touch while both exist: what the Si·Se curve needs to know of it.
//
// Such a pair is a contact. Nodes are numbered as in graph/numbering.cu, so a younger one has a higher number.

#include "goodness/terms.cuh"
#include "graph/groups.cu"
#include "graph/numbering.cu"

struct Nodes {
    const int* merges;  // two children for each join, numbered within the image
    int* parents;       // INT_LIMIT at a root
    int* areas;
    i64* sums;  // of levels, `bands` for each node
    float* means;
    int bands;
};

DEVICE int child_of(Nodes nodes, Family family, int node, int side) {
    return family.first + nodes.merges[2 * (family.first_join + node - family.first_inner) + side];
}

// The next three kernels give each node its parent, area and mean. This one starts from the leaves' sums.
KERNEL(256)
void start_nodes(Forest forest, int parts, Groups groups, const i64* leaf_sums, Nodes nodes) {
    FOR_TEAMS(team, forest.images, parts) {
        const Family family = family_of(forest, team.image);
        const i64 bands = nodes.bands;
        FOR_SHARE(i, team, family.first_inner + family.joins - family.first) {
            const int node = family.first + i, leaf = node - family.first_join;
            nodes.parents[node] = INT_LIMIT;
            if (node >= family.first_inner) continue;
            nodes.areas[node] = groups.starts[leaf + 1] - groups.starts[leaf];
            for (int band = 0; band < bands; ++band) nodes.sums[node * bands + band] = leaf_sums[leaf * bands + band];
        }
    }
}

// Adds up the nodes that each image's joins from `first_join` up to `end_join` make. A node needs its children's
// sums, so they go in order. Bands are independent, so a thread takes each, and one more takes the areas.
KERNEL(64)
void add_up_nodes(Forest forest, Nodes nodes, int first_join, int end_join) {
    FOR_BLOCKS(image, forest.images) {
        const Family family = family_of(forest, image);
        const int end = family.first_inner + lesser(family.joins, end_join);
        const i64 bands = nodes.bands;
        FOR_THREADS(band, bands + 1)
            for (int node = family.first_inner + first_join; node < end; ++node) {
                const int a = child_of(nodes, family, node, 0), b = child_of(nodes, family, node, 1);
                if (band < bands) {
                    nodes.sums[node * bands + band] = nodes.sums[a * bands + band] + nodes.sums[b * bands + band];
                } else {
                    nodes.areas[node] = nodes.areas[a] + nodes.areas[b];
                    nodes.parents[a] = nodes.parents[b] = node;
                }
            }
    }
}

// Turns the sums of all the batch's `count` nodes into means.
KERNEL(256)
void average_nodes(Nodes nodes, int count) {
    const i64 bands = nodes.bands;
    FOR_GRID(node, count)
        for (int band = 0; band < bands; ++band)
            nodes.means[node * bands + band] = mean_level(nodes.sums[node * bands + band], nodes.areas[node]);
}

// A hash set of pairs of nodes. `sides` says which children of the younger node touched the older one.
struct ContactTable {
    u64* keys;
    int* sides;
    int* count;  // if it passes half the size, the search stops and the host tries a larger table
    int size;
};

// Puts every contact in the table. From each edge between leaves, a thread climbs on both sides, always from the
// node that merges first, until they meet or another thread has been there.
ATOMIC_KERNEL(256)
void find_contacts(Graph graph, int parts, Forest forest, Nodes nodes, ContactTable table) {
    FOR_TEAMS(team, graph.images, parts) {
        const GraphState state = graph.states[team.image];
        const Family family = family_of(forest, team.image);
        FOR_SHARE(i, team, state.edges) {
            const Edge edge = edges_of(graph, state)[i];
            for (int a = edge.a + family.first_join, b = edge.b + family.first_join, side = 0;;) {
                const u64 key = pair_key(a, b);
                int slot = int((key * 0x9e3779b97f4a7c15ull >> 32) * table.size >> 32);
                u64 found = NO_KEY;
                while (read_fresh(table.count) <= table.size / 2) {
                    found = atomic_swap_if(table.keys + slot, 0ull, key);
                    if (found == 0 || found == key) break;
                    slot = slot + 1 == table.size ? 0 : slot + 1;
                }
                atomic_or(table.sides + slot, side);
                if (found) break;
                atomic_add(table.count, 1);
                if (nodes.parents[a] == nodes.parents[b]) break;
                const int climber = nodes.parents[a] < nodes.parents[b] ? a : b;
                a = a + b - climber, b = nodes.parents[climber];
                side = child_of(nodes, family, b, 0) == climber ? 1 : 2;
            }
        }
    }
}

// A contact as one node sees it. Sorted, these list each node's neighbours from the oldest on.
DEVICE u64 contact_key(int node, int neighbour, int sides) { return u64(node) << 33 | u64(neighbour) << 2 | sides; }
DEVICE int neighbour_in(u64 contact) { return int(contact >> 2) & INT_LIMIT; }

struct Contacts {
    const u64* keys;
    const int* starts;  // of each node's keys
};

// Lists each contact of the table twice, once for each of its nodes.
ATOMIC_KERNEL(256)
void list_contacts(ContactTable table, u64* contacts, int* count) {
    FOR_GRID(slot, table.size) {
        const int a = int(table.keys[slot] >> 32), b = int(table.keys[slot]);
        if (a == b) continue;
        const int at = atomic_add(count, 2);
        contacts[at] = contact_key(a, b, table.sides[slot]);
        contacts[at + 1] = contact_key(b, a, table.sides[slot]);
    }
}

// Finds where each node's contacts start in the sorted list.
KERNEL(256)
void index_contacts(const u64* contacts, int count, int nodes, int* starts) {
    FOR_GRID(node, nodes + 1)
        starts[node] = find_span(node, count + 1, [=](int i) { return int(contacts[i - 1] >> 33) + 1; });
}
