// Scoring nodes, and choosing among them objects that do not overlap.
// gpuseg/backends/reference/choice.py has the same steps in NumPy.
#include "objects/traits.cu"

// What the caller has said of one image's objects.
struct Hints {
    float size, size_penalty;  // the size is as in `Traits`
    float polarity;            // 1 for bright, -1 for dark and 0 for either
    int least_area;
};

// What the objects of the first look have in common, in one image.
struct Crowd {
    float means[COMPARED], inverse_spreads[COMPARED];
    float score, count;
};

// A wide and smooth swell that fades on beyond its border. The networks see no size, and would take it for a spot.
DEVICE bool is_light(const Traits& traits) {
    const float slope = traits.border_slope;
    const bool is_soft = slope < LIGHT_SLOPE && slope + LIGHT_SOFTNESS < traits.deviation;
    return traits.size > LIGHT_SIZE && is_soft && slope + LIGHT_TEXTURE > traits.texture && traits.halo > 0.0f;
}

// The background is so large that even a poor score would outweigh all the objects that it holds.
DEVICE bool is_background(const Traits& traits) {
    return traits.size > BACKGROUND_SIZE && traits.on_frame > BACKGROUND_ON_FRAME;
}

// What a look makes of each node.
struct Verdicts {
    float* scores;
    float* worths;  // the most that the node or any of its parts are worth together
    int* above;     // the node itself if it is worth at least its parts or is a root, and otherwise an ancestor
    int* holders;   // the chosen node that it lies in, or -1
};

// A chosen node.
struct Object {
    int node, area;  // the node is numbered within its image
    int centre[3];
    float score, traits[COMPARED];
};

// Scores each candidate from its first `inputs`. The network has a row of SCORE_UNITS weights for each input, one of
// biases and one of output weights, and then the output's bias.
KERNEL(128)
void score_nodes(Tree tree, Candidates candidates, const float* network, int inputs, const Hints* hints,
                 Verdicts verdicts) {
    const float *biases = network + inputs * SCORE_UNITS, *outputs = biases + SCORE_UNITS;
    FOR_GRID(row, candidates.count) {
        const float* own = inputs_of(candidates, row);
        float units[SCORE_UNITS];
        FOR_LANES(unit, SCORE_UNITS) units[unit] = biases[unit];
        for (int input = 0; input < inputs; ++input) {
            const float value = own[input], *weights = network + input * SCORE_UNITS;
            FOR_LANES(unit, SCORE_UNITS) units[unit] += value * weights[unit];
        }
        FOR_LANES(unit, SCORE_UNITS) units[unit] = at_least(units[unit], 0.0f) * outputs[unit];
        float sum = outputs[SCORE_UNITS];
        UNROLL for (int unit = 0; unit < SCORE_UNITS; ++unit) sum += units[unit];
        const float odds = half_to_the(magnitude(sum)), score = choose(sum < 0.0f, odds, 1.0f) / (1.0f + odds);

        const int node = candidates.nodes[row];
        const Traits& traits = *(const Traits*)own;
        const Hints hint = hints[tree.nodes[node].image];
        const float lost = hint.size_penalty * at_least(magnitude(traits.size - hint.size) - SIZE_LEEWAY, 0.0f);
        const bool is_allowed = (tree.insides[node].area >= hint.least_area) && traits.polarity * hint.polarity >= 0.0f;
        const bool is_thing = !is_light(traits) && !is_background(traits);
        verdicts.scores[node] = choose(is_allowed && is_thing, at_least(score - lost, 0.0f), 0.0f);
    }
}

// A node's diameter to the power 1.5. By area an embryo would outweigh its nuclei, and by diameter two halves would
// outweigh their whole.
DEVICE float weight_of(Tree tree, int node) {
    const float half_power = root(float(tree.insides[node].area));
    return tree.is_volume ? half_power : half_power * root(half_power);
}

DEVICE float worth_alone(Tree tree, Verdicts verdicts, int node, float threshold) {
    const float margin = verdicts.scores[node] - threshold;
    return margin > 0.0f ? margin * weight_of(tree, node) : 0.0f;
}

// Starts each node as if it had no parts.
KERNEL(256)
void weigh_alone(Tree tree, float threshold, Verdicts verdicts) {
    FOR_GRID(node, tree.count) {
        verdicts.worths[node] = worth_alone(tree, verdicts, node, threshold);
        const int parent = tree.nodes[node].parent;
        verdicts.above[node] = verdicts.worths[node] > 0.0f || parent < 0 ? node : parent;
    }
}

// Gives up each merge whose parts are worth more.
ATOMIC_KERNEL(256)
void weigh_against_parts(Tree tree, int* arrivals, Verdicts verdicts) {
    from_the_leaves_up(tree, arrivals, [&](int index) {
        const Node node = tree.nodes[index];
        const float of_parts = read_fresh(verdicts.worths + node.larger) + read_fresh(verdicts.worths + node.smaller);
        if (of_parts <= verdicts.worths[index]) return;
        verdicts.worths[index] = of_parts;
        if (node.parent >= 0) verdicts.above[index] = node.parent;
    });
}

// Finds each node's holder, which is the highest node above it that was not given up, and flags the holders' first
// leaves.
ATOMIC_KERNEL(256)
void find_holders(Tree tree, float threshold, Verdicts verdicts, int* flags) {
    FOR_GRID(i, tree.count) {
        const int index = tree.count - 1 - i;  // on a CPU the paths above have then been shortened already
        int holder = -1;
        for (int node = index; node >= 0; node = tree.nodes[node].parent) {
            node = find_root<false>(verdicts.above, node);
            const float own = worth_alone(tree, verdicts, node, threshold);
            if (own > 0.0f && own == verdicts.worths[node]) holder = node;
        }
        verdicts.holders[index] = holder;
        if (holder == index) flags[tree.nodes[index].first_leaf] = 1;
    }
}

// Lists the chosen nodes in the order of their first leaves. `before` is the prefix sum of the flags.
KERNEL(256)
void list_objects(Forest forest, Tree tree, Candidates candidates, Verdicts verdicts, const int* before,
                  Object* objects) {
    FOR_GRID(row, candidates.count) {
        const int node = candidates.nodes[row];
        if (verdicts.holders[node] != node) continue;
        const Inside& in = tree.insides[node];
        Object* object = objects + before[tree.nodes[node].first_leaf];
        object->node = node - family_of(forest, tree.nodes[node].image).first;
        object->area = int(in.area), object->score = verdicts.scores[node];
        UNROLL for (int axis = 0; axis < 3; ++axis) object->centre[axis] = int(in.places[axis] / in.area);
        UNROLL for (int i = 0; i < COMPARED; ++i) object->traits[i] = inputs_of(candidates, row)[i];
    }
}

// Makes the rest of each candidate's inputs, from the first look's verdicts.
KERNEL(256)
void relate_nodes(Tree tree, Candidates candidates, Verdicts verdicts, const Crowd* crowds) {
    FOR_GRID(row, candidates.count) {
        const int index = candidates.nodes[row], holder = verdicts.holders[index];
        const Node node = tree.nodes[index];
        const Crowd* crowd = crowds + node.image;
        const float area = float(tree.insides[index].area);
        const float of_parts = node.larger < 0 ? 0.0f : verdicts.worths[node.larger] + verdicts.worths[node.smaller];
        const int larger = candidates.relatives[2 * row + 1];
        float* inputs = inputs_of(candidates, row);
        *(Relations*)(inputs + FIRST_INPUTS) = {
            2.0f * verdicts.scores[index],
            4.0f * squashed(of_parts / weight_of(tree, index)),
            2.0f * verdicts.scores[candidates.relatives[2 * row]],
            2.0f * verdicts.scores[larger],
            holder < 0 ? 0.0f : 2.0f * verdicts.scores[holder],
            holder < 0 ? 0.0f : area / float(tree.insides[holder].area),
            crowd->score,
            crowd->count};
        UNROLL for (int i = 0; i < COMPARED; ++i)
            inputs[SECOND_INPUTS - COMPARED + i] =
                2.0f * squashed((inputs[i] - crowd->means[i]) * crowd->inverse_spreads[i]);
    }
}

// Numbers the objects' pixels from their image's entry of `starts`, and gives the rest -1. An image whose entry is
// negative is left alone.
KERNEL(256)
void paint_objects(Batch batch, Forest forest, const int* labels, Tree tree, const int* holders, const int* before,
                   const int* starts, int* painted) {
    FOR_TILES(tile, batch) {
        if (starts[tile.index] < 0) continue;
        const int first = forest.join_starts[tile.index];
        const int shift = starts[tile.index] - before[forest.leaf_starts[tile.index]];
        FOR_ROWS(row, tile.height)
            FOR_COLUMNS(column, tile.width) {
                const int pixel = pixel_at(tile, row, column);
                const int holder = labels[pixel] < 0 ? -1 : holders[first + labels[pixel]];
                painted[pixel] = holder < 0 ? -1 : shift + before[tree.nodes[holder].first_leaf];
            }
    }
}
