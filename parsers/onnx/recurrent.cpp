// RNN, GRU and LSTM.
#include "core/lowering/recurrent.h"

#include "core/lowering/checks.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::parsers::onnx {

namespace {

struct NamedActivation {
    std::string_view name;
    Term (*function)(Term const& x, double alpha, double beta);
    /// Set for the parameters that it takes.
    std::optional<double> alpha;
    std::optional<double> beta;
};

constexpr NamedActivation kActivations[] = {
    {"affine", [](Term const& x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"elu", [](Term const& x, double alpha, double) { return elu(x, alpha); }, 1},
    {"hardsigmoid", hardSigmoid, 0.2, 0.5},
    {"leakyrelu", [](Term const& x, double alpha, double) { return leakyRelu(x, alpha); }, 0.01},
    {"relu", [](Term const& x, double, double) { return apply(Opcode::kRelu, x); }},
    {"scaledtanh", [](Term const& x, double alpha, double beta) { return hyperbolicTangent(x * beta) * alpha; }, 1, 1},
    {"sigmoid", [](Term const& x, double, double) { return sigmoid(x); }},
    {"softplus", [](Term const& x, double, double) { return apply(Opcode::kSoftplus, x); }},
    {"softsign", [](Term const& x, double, double) { return softsign(x); }},
    {"tanh", [](Term const& x, double, double) { return hyperbolicTangent(x); }},
    {"thresholdedrelu", [](Term const& x, double alpha, double) { return where(x > alpha, x, 0); }, 1},
};

/// Each takes the parameters that it needs from the front of the two lists.
std::vector<Activation> listedActivations(Call const& call) {
    auto const take = [](Reals& list, std::optional<double> otherwise) {
        if (otherwise && !list.empty()) {
            otherwise = list.front();
            list.erase(list.begin());
        }
        return otherwise.value_or(0);
    };
    Reals alphas = call.reals("activation_alpha");
    Reals betas = call.reals("activation_beta");
    std::vector<Activation> activations;
    for (std::string const& name : call.has("activations") ? call.attribute("activations").strings : Names()) {
        auto const* const known = std::ranges::find_if(kActivations, [&](NamedActivation const& each) {
            return std::ranges::equal(name, each.name, {}, [](unsigned char letter) { return std::tolower(letter); });
        });
        if (known == std::end(kActivations)) {
            unsupported("attribute 'activations' has '", name, "', which is not supported");
        }
        activations.emplace_back([known, alpha = take(alphas, known->alpha), beta = take(betas, known->beta)](
                                     Term const& x) { return known->function(x, alpha, beta); });
    }
    return activations;
}

void setActivations(Call const& call, Recurrence& layer, size_t direction) {
    std::vector<Activation*> slots{&layer.gate, &layer.candidate, &layer.output};
    slots.resize(layer.cell == Cell::kLstm ? 3 : 2);
    slots.erase(slots.begin(), slots.begin() + (layer.cell == Cell::kPlain ? 1 : 0));
    std::vector<Activation> const listed = listedActivations(call);
    if (!listed.empty() && listed.size() < (direction + 1) * slots.size()) {
        fail("attribute 'activations' needs ", slots.size(), " entries for each direction");
    }
    for (size_t index = 0; !listed.empty() && index < slots.size(); ++index) {
        *slots[index] = listed[direction * slots.size() + index];
    }
    if (call.has("clip")) {
        for (Activation* slot : {&layer.gate, &layer.candidate}) {
            *slot = [inner = *slot, limit = call.real("clip")](Term const& x) {
                return inner(clamp(x, -limit, limit));
            };
        }
    }
}

/// DynamicQuantizeLSTM has 8-bit weights, and rounds what meets them to 8 bits too.
bool isQuantized(Call const& call) { return !call.node().domain.empty(); }

Value roundedToBytes(Graph const& graph, Value input) {
    return graph.add(ops::Dequantize{}, quantizeDynamically(graph, input));
}

/// The input or recurrent weights of one direction, with a row for each gate and unit.
Value weightsOf(Call const& call, size_t input, int64_t direction) {
    auto const own = [&](size_t index) { return pick(call, call[index], 0, direction); };
    if (!isQuantized(call)) {
        return own(input);
    }
    size_t const scale = 6 + 2 * input;
    return swapAxes(call, call.add(ops::Dequantize{}, {own(input), own(scale), own(scale + 1)}), 0, 1);
}

RecurrenceResult runDirection(Call const& call, Cell cell, int64_t direction, bool backward) {
    bool const batchFirst = call.flag("layout");
    auto const own = [&](size_t index, bool isState = false) {
        return call.hasInput(index) ? pick(call, call[index], isState && batchFirst ? 1 : 0, direction) : Value();
    };
    Value const input = batchFirst ? swapAxes(call, call[0], 0, 1) : call[0];
    Values const biases = call.hasInput(3) ? splitEvenly(call, own(3), 0, 2) : Values(2);
    Value const product = matrixProduct(call, isQuantized(call) ? roundedToBytes(call, input) : input,
                                        swapAxes(call, weightsOf(call, 1, direction), 0, 1));
    Recurrence layer{.cell = cell,
                     .projected = call.emit(plus(product, biases[0])),
                     .weights = weightsOf(call, 2, direction),
                     .bias = biases[1],
                     .hidden = own(5, true),
                     .memory = own(6, true),
                     .lengths = checkLengths(call, call.optional(4), input.dim(0)),
                     .peepholes = own(7),
                     .beforeProduct = isQuantized(call) ? roundedToBytes : nullptr,
                     .backward = backward,
                     .resetsProduct = call.flag("linear_before_reset"),
                     .couplesGates = call.flag("input_forget")};
    setActivations(call, layer, direction);
    RecurrenceResult result = recur(call, layer);
    // The specification leaves the last state of an empty sequence open. ONNX Runtime's is zero, not the initial one.
    Dim const hasSteps = isLess(0, input.dim(0));
    for (auto const& [last, initial] : {std::pair{&result.hidden, layer.hidden}, {&result.memory, layer.memory}}) {
        if ((layer.lengths || hasSteps != 1) && initial && *last) {
            Value const lengths = layer.lengths ? unsqueeze(call, layer.lengths, {1}) : scalarOf(call, hasSteps);
            *last = call.emit(where(lengths > 0, *last, 0));
        }
    }
    return result;
}

template <Cell kCell>
Values recurrent(Call const& call) {
    size_t const direction = call.position("direction", {"forward", "reverse", "bidirectional"});
    std::vector<RecurrenceResult> results{runDirection(call, kCell, 0, direction == 1)};
    if (direction == 2) {
        results.push_back(runDirection(call, kCell, 1, true));
    }
    auto const collect = [&](Value RecurrenceResult::* member, int64_t axis) {
        Values parts;
        for (RecurrenceResult const& result : results) {
            parts.push_back(result.*member);
        }
        Value const all = stack(call, parts, axis);
        return call.flag("layout") ? moveAxis(call, all, axis + 1, 0) : all;
    };
    Values outputs{collect(&RecurrenceResult::sequence, 1), collect(&RecurrenceResult::hidden, 0)};
    if (kCell == Cell::kLstm) {
        outputs.push_back(collect(&RecurrenceResult::memory, 0));
    }
    return outputs;
}

constexpr Rule kRules[] = {
    {"GRU", recurrent<Cell::kGru>,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", recurrent<Cell::kLstm>,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"RNN", recurrent<Cell::kPlain>, "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"com.microsoft.DynamicQuantizeLSTM", recurrent<Cell::kLstm>,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
};

} // namespace

Rules recurrentRules() { return kRules; }

} // namespace kiln::parsers::onnx
