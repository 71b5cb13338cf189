// Matches two sets of pixels one to one: as many pairs as possible, at the least total distance.
// Shortest augmenting paths with prices (Jonker and Volgenant 1987). SciPy's version resets and scans every
// column for each row; here a search costs only what it visits. That is 25 times as fast on photos.
// It uses no C++ library, so that a wheel's build needs none on any system.
typedef long long int64_t;

// A growing array of plain values.
template <class T> struct List {
    T* items = nullptr;
    int64_t size = 0, capacity = 0;
    ~List() { __builtin_free(items); }
    T& operator[](int64_t i) { return items[i]; }
    void add(T item) {
        if (size == capacity) items = (T*)__builtin_realloc(items, (capacity = 2 * capacity + 64) * sizeof(T));
        if (!items) __builtin_trap();
        items[size++] = item;
    }
};

struct Reached {
    int64_t distance;
    int column;
    bool operator<(Reached other) const { return distance != other.distance ? distance < other.distance : column < other.column; }
};

// A binary heap, with the nearest column first.
struct Heap : List<Reached> {
    void push(Reached item) {
        int64_t at = size;
        for (add(item); at > 0 && item < items[(at - 1) / 2]; at = (at - 1) / 2) items[at] = items[(at - 1) / 2];
        items[at] = item;
    }
    Reached pop() {
        const Reached first = items[0], last = items[--size];
        int64_t at = 0;
        for (int64_t child; (child = 2 * at + 1) < size; at = child) {
            child += child + 1 < size && items[child + 1] < items[child];
            if (!(items[child] < last)) break;
            items[at] = items[child];
        }
        items[at] = last;
        return first;
    }
};

// `rows` and `columns` are rising values of y * stride + x, and stride exceeds the width by the radius.
// Writes each row's column to `partner`: n_columns or more for a row that stays alone.
extern "C" void match(const int64_t* rows, int n_rows, const int64_t* columns, int n_columns, int64_t stride,
                      double radius, double steps_per_pixel, int64_t alone_cost, int* partner) {
    struct Edge { int column; int64_t cost; };
    List<Edge> edges;
    List<int64_t> first_edge;
    first_edge.add(0);
    const int reach = int(radius);
    List<int> next;  // for each line of the disc, the first column that has not been left behind
    while (next.size <= 2 * reach) next.add(0);
    for (int row = 0; row < n_rows; ++row) {
        for (int dy = -reach; dy <= reach; ++dy) {
            const int64_t centre = rows[row] + dy * stride;
            int& start = next[dy + reach];
            while (start < n_columns && columns[start] < centre - reach) ++start;
            for (int column = start; column < n_columns && columns[column] <= centre + reach; ++column) {
                const double dx = double(columns[column] - centre), length = __builtin_sqrt(dx * dx + dy * dy);
                if (length <= radius) edges.add({column, int64_t(length * steps_per_pixel + 0.5)});
            }
        }
        edges.add({n_columns + row, alone_cost});
        first_edge.add(edges.size);
    }

    struct Column { int64_t price = 0, distance, edge_cost, held_cost; int owner = -1, search = -1, from; };
    List<Column> state;
    while (state.size < int64_t(n_columns) + n_rows) state.add({});
    Heap heap;
    List<int> settled;
    for (int source = 0; source < n_rows; ++source) {
        heap.size = settled.size = 0;
        int row = source, end = -1;
        int64_t offset = 0, shortest = __LONG_LONG_MAX__;  // to the nearest free column, `end`
        while (row >= 0) {
            for (int64_t e = first_edge[row]; e < first_edge[row + 1]; ++e) {
                Column& to = state[edges[e].column];
                const int64_t distance = offset + edges[e].cost + to.price;
                if (distance >= shortest || (to.search == source && distance >= to.distance)) continue;
                to.search = source, to.distance = distance, to.from = row, to.edge_cost = edges[e].cost;
                if (to.owner < 0) {
                    shortest = distance, end = edges[e].column;
                } else {
                    heap.push({distance, edges[e].column});
                }
            }
            row = -1;
            while (row < 0 && heap.size && heap[0].distance < shortest) {
                const auto [distance, column] = heap.pop();
                if (distance > state[column].distance) continue;
                settled.add(column);
                row = state[column].owner;
                offset = distance - state[column].held_cost - state[column].price;
            }
        }
        for (int64_t i = 0; i < settled.size; ++i) state[settled[i]].price += shortest - state[settled[i]].distance;
        while (row != source) {
            row = state[end].owner = state[end].from;
            state[end].held_cost = state[end].edge_cost;
            const int freed = partner[row];
            partner[row] = end, end = freed;
        }
    }
}
