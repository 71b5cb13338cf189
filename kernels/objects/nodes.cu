// Sums for every node of a hierarchy: over its pixels, and over the pairs of pixels across its border.
//
// Both add up the tree. A pair is added to its two leaves, and taken off again at the first node that holds them both:
//
//          root            a|b is in the sums of a and of b, but not in those of ab;
//         /    \           b|c is in the sums of b, ab and c, but not in the root's
//       ab      c
//      /  \
//     a    b
//
// gpuseg/backends/reference/nodes.py has the same sums in NumPy.
#include "graph/numbering.cu"
#include "objects/shades.cu"

// Sums of products may wrap round. What is worked out from them is right all the same.
struct Inside {
    i64 area, places[3], products[6];  // the products are zz, zy, zx, yy, yx and xx
    i64 frame;                         // its pixels' faces on the image's frame or on the mask
    i64 light, light_squared, tint_a, tint_b, steepness;
};

struct Border {
    i64 length;  // the pairs that were taken
    i64 inner, outer, near_inner, near_outer, middle_inner, middle_outer, far_outer;  // lightness on either side
    i64 tint_a_outer, tint_b_outer, steepness_outer;
    i64 step, steepness, root_steepness, contrast, light_squared;
};

struct Node {
    int parent;             // -1 for a root
    int larger, smaller;    // its children, or -1 for a leaf
    int image, first_leaf;  // the leaf is numbered as in the plane of labels
    float altitude;         // in octaves
};

// Each merge hangs the smaller side's stem, which is one of its leaves, under that of the larger. No leaf then lies
// more than log2(area) links from its root's stem, however deep the tree is.
struct Stem {
    int under;   // the stem that this leaf hangs under
    int joined;  // the node that hung it there
};

// An image's nodes are its leaves and then its merges, and the images follow each other.
struct Tree {
    Node* nodes;
    Inside* insides;
    int count, is_volume;
};

constexpr int SUM_WORDS = sizeof(Inside) / sizeof(i64);
static_assert(sizeof(Border) == sizeof(Inside));

// Adds `word(i)` to each of the sums.
template <class Sums, class Word> DEVICE void add_words(Sums* sums, Word word) {
    UNROLL for (int i = 0; i < SUM_WORDS; ++i)
        if (!ON_GPU || word(i)) atomic_add((i64*)sums + i, word(i));
}

template <class Sums> DEVICE void add_children(Sums* sums, int node, int one, int other) {
    FOR_LANES(i, SUM_WORDS) {
        const auto word = [&](int of) { return read_fresh((const u64*)(sums + of) + i); };
        ((u64*)(sums + node))[i] = word(node) + word(one) + word(other);
    }
}

// Calls `visit(node)` for each merge, after it has been called for the merge's children. On a GPU a thread climbs from
// each leaf, and of two that meet at a node, the later one goes on. `arrivals` counts them, and starts at 0.
template <class Visit> DEVICE void from_the_leaves_up(Tree tree, int* arrivals, Visit visit) {
    FOR_GRID(start, tree.count) {
        const bool is_leaf = read_fresh(&tree.nodes[start].larger) < 0;
        if constexpr (!ON_GPU) {
            if (!is_leaf) visit(start);
        } else if (is_leaf) {
            for (int node = tree.nodes[start].parent; node >= 0; node = tree.nodes[node].parent) {
                publish_writes();
                if (atomic_add(arrivals + node, 1) == 0) break;
                publish_writes();
                visit(node);
            }
        }
    }
}

// Makes each `Node`, but for what `sum_up_insides` settles. They must hold -1 in every word before.
KERNEL(256)
void link_nodes(Forest forest, int parts, int* merges, Tree tree, Stem* stems, int* stem_of) {
    FOR_TEAMS(team, forest.images, parts) {
        const Family family = family_of(forest, team.image);
        FOR_SHARE(i, team, family.first_inner + family.joins - family.first) {
            const int index = family.first + i, join = index - family.first_inner;
            Node* node = tree.nodes + index;
            const float height = join < 0 ? 0.0f : forest.joins[family.first_join + join].height;
            node->image = team.image, node->first_leaf = index - family.first_join;
            node->altitude = rough_log2(at_least(height, 1.0f));
            stems[index] = {index, INT_LIMIT}, stem_of[index] = index;
            if (join < 0) continue;
            const int* ends = ends_of(merges, family, join);
            node->larger = family.first + ends[0], node->smaller = family.first + ends[1];
            tree.nodes[family.first + ends[0]].parent = tree.nodes[family.first + ends[1]].parent = index;
        }
    }
}

constexpr int PIXEL_RUN = ON_GPU ? 8 : TILE_WIDTH;  // the pixels along a row that one thread takes

DEVICE int faces_on_frame(Batch batch, Image image, int pixel, int z, int y, int x, int is_volume) {
    const auto closed = [&](bool exists, int offset) { return int(!(exists & batch.valid[pixel + exists * offset])); };
    const int slice = image.height * image.width;
    return closed(x > 0, -1) + closed(x < image.width - 1, 1) + closed(y > 0, -image.width) +
           closed(y < image.height - 1, image.width) +
           (is_volume ? closed(z > 0, -slice) + closed(z < image.depth - 1, slice) : 0);
}

// Adds each pixel to its leaf's `Inside`. Pixels that follow each other in one leaf are added together.
ATOMIC_KERNEL(256)
void sum_insides(Batch batch, Forest forest, const int* labels, const u16* shades, int is_masked, Tree tree) {
    const u16 *light = plane_of(shades, batch, SHARP), *steepness = plane_of(shades, batch, STEEPNESS);
    const u16 *tint_a = plane_of(shades, batch, TINT_A), *tint_b = plane_of(shades, batch, TINT_B);
    FOR_TILES(tile, batch) {
        const Image image = tile.image;
        const int runs = (tile.width + PIXEL_RUN - 1) / PIXEL_RUN;
        Inside* insides = tree.insides + forest.join_starts[tile.index];
        FOR_THREADS(run, tile.height * runs) {
            const int row = run / runs, start = pixel_at(tile, row, 0);
            const int end = lesser((run % runs + 1) * PIXEL_RUN, tile.width);
            const i64 z = tile.z, y = tile.y + row;
            const bool is_inner_row = !is_masked && y > 0 && y < image.height - 1 &&
                                      (!tree.is_volume || (z > 0 && z < image.depth - 1));
            for (int column = run % runs * PIXEL_RUN; column < end;) {
                const int leaf = labels[start + column];
                i64 n = 0, xs = 0, frame = 0, lights = 0, squares = 0, as = 0, bs = 0, slopes = 0;
                u64 xx = 0;
                for (; column < end && labels[start + column] == leaf; ++column) {
                    const int pixel = start + column;
                    const i64 x = tile.x + column, own = light[pixel];
                    n += 1, xs += x, xx += x * x, lights += own, squares += own * own;
                    as += tint_a[pixel], bs += tint_b[pixel], slopes += steepness[pixel];
                    if (!is_inner_row || u32(x - 1) >= u32(greater(image.width - 2, 0)))
                        frame += faces_on_frame(batch, image, pixel, z, y, x, tree.is_volume);
                }
                if (leaf < 0) continue;
                const Inside own = {n,     {n * z, n * y, xs}, {n * z * z, n * z * y, z * xs, n * y * y, y * xs, i64(xx)},
                                    frame, lights, squares, as, bs, slopes};
                add_words(insides + leaf, [&](int i) { return ((const i64*)&own)[i]; });
            }
        }
    }
}

// Gives each merge its `Inside` and its first leaf, puts its larger child first, and hangs the stems.
ATOMIC_KERNEL(256)
void sum_up_insides(Tree tree, int* arrivals, Stem* stems, int* stem_of) {
    from_the_leaves_up(tree, arrivals, [&](int index) {
        Node* node = tree.nodes + index;
        const int one = node->larger, other = node->smaller;
        add_children(tree.insides, index, one, other);
        const bool is_first = read_fresh(&tree.insides[one].area) >= read_fresh(&tree.insides[other].area);
        const int larger = is_first ? one : other, smaller = one + other - larger;
        node->larger = larger, node->smaller = smaller;
        node->first_leaf = lesser(read_fresh(&tree.nodes[one].first_leaf), read_fresh(&tree.nodes[other].first_leaf));
        stem_of[index] = read_fresh(stem_of + larger);
        stems[read_fresh(stem_of + smaller)] = {read_fresh(stem_of + larger), index};
    });
}

// The first node that holds both of two different leaves that touch.
DEVICE int first_common_node(const Stem* stems, int a, int b) {
    int joined = 0;
    while (a != b) {
        const Stem of_a = stems[a], of_b = stems[b];
        const bool is_a = of_a.joined < of_b.joined;
        joined = lesser(of_a.joined, of_b.joined);
        a = choose(is_a, of_a.under, a), b = choose(is_a, b, of_b.under);
    }
    return joined;
}

// What lies on one side of a border, along the axis that crosses it.
struct Side {
    int light, near, middle, far, tint_a, tint_b, calm, steepness, contrast;
};

// How many steps along one axis each of the reaches is.
struct Reaches {
    int near, calm, middle, far;
};

// `room` pixels follow this one before the frame, each `stride` further on.
DEVICE Side side_of(Batch batch, const u16* shades, int pixel, int stride, int room, Reaches reaches) {
    const auto at = [&](Shade shade, int steps) {
        return int(plane_of(shades, batch, shade)[pixel + stride * lesser(steps, room)]);
    };
    const auto own = [&](Shade shade) { return int(plane_of(shades, batch, shade)[pixel]); };
    return {own(SHARP),
            at(SHARP, reaches.near),
            at(SOFTER, reaches.middle),
            at(HAZY, reaches.far),
            at(TINT_A, reaches.near),
            at(TINT_B, reaches.near),
            at(STEEPNESS, reaches.calm),
            own(STEEPNESS),
            own(CONTRAST)};
}

DEVICE Border border_between(Side in, Side out) {
    const int steepness = greater(in.steepness, out.steepness), step = in.near - out.near;
    const i64 light = in.light + out.light;
    return {1,          in.light,   out.light, in.near,
            out.near,   in.middle,  out.middle, out.far,
            out.tint_a, out.tint_b, out.calm,  greater(step, -step),
            steepness,  int(root(float(steepness * 256))), greater(in.contrast, out.contrast), light * light};
}

// Adds pairs of pixels in different leaves to the `Border`s of those, and takes them off that of their common node.
// The shades are smooth, so half of the pairs will do: those in even columns that lie one above the other, and of the
// rest those in even rows.
ATOMIC_KERNEL(256)
void sum_borders(Batch batch, Forest forest, const int* labels, const u16* shades, u32 earlier,
                 InverseSpacing inverse_spacing, const Stem* stems, Tree tree, Border* borders) {
    FOR_TILES(tile, batch) {
        const Image image = tile.image;
        const int first = forest.join_starts[tile.index];
        FOR_DIRECTIONS(direction, earlier) {
            const Tile part = having_neighbours(tile, direction);
            const int stride = -offset_of(image, direction);
            const int length = direction == LEFT ? image.width : direction == UP ? image.height : image.depth;
            const float sharp = direction == LEFT ? inverse_spacing.x
                                : direction == UP ? inverse_spacing.y
                                                  : inverse_spacing.z;
            const Reaches reaches = {reach_along(NEAR_REACH, sharp), reach_along(CALM_REACH, sharp),
                                     reach_along(MIDDLE_REACH, sharp), reach_along(FAR_REACH, sharp)};
            const auto crosses = [&](int pixel, int row, int column) {
                const int own = labels[pixel], other = labels[pixel - stride];
                return (own != other) & ((own | other) >= 0) & ~(direction == UP ? part.x + column : part.y + row);
            };
            visit_flagged(part, crosses, [&](int pixel) {
                const int a = first + labels[pixel], b = first + labels[pixel - stride];
                const int common = first_common_node(stems, a, b);
                const int place = u32(pixel - image.start) / u32(stride) % u32(length);
                const Side own = side_of(batch, shades, pixel, stride, length - 1 - place, reaches);
                const Side other = side_of(batch, shades, pixel - stride, -stride, place - 1, reaches);
                const Border of_a = border_between(own, other), of_b = border_between(other, own);
                const i64 *to_a = (const i64*)&of_a, *to_b = (const i64*)&of_b;
                add_words(borders + a, [&](int i) { return to_a[i]; });
                add_words(borders + b, [&](int i) { return to_b[i]; });
                add_words(borders + common, [&](int i) { return -(to_a[i] + to_b[i]); });
            });
        }
    }
}

// Gives each merge its `Border`.
ATOMIC_KERNEL(256)
void sum_up_borders(Tree tree, int* arrivals, Border* borders) {
    from_the_leaves_up(tree, arrivals, [&](int index) {
        add_children(borders, index, tree.nodes[index].larger, tree.nodes[index].smaller);
    });
}

// Flags the nodes that are large enough to be measured, and have a border.
KERNEL(256)
void flag_candidates(Tree tree, const Border* borders, int* flags) {
    FOR_GRID(node, tree.count) flags[node] = (tree.insides[node].area >= LEAST_NODE) & (borders[node].length > 0);
}
