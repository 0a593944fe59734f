#include "core/lowering/inner_values.h"

#include <kiln/abi/inner_values.h>
#include <kiln/ops/control.h>
#include <kiln/ops/generation.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/resume.h>
#include <kiln/ops/window.h>

#include <algorithm>
#include <unordered_map>

namespace kiln::lowering {

namespace {

template <typename... Schemas>
bool isOneOf(Node node) {
    return (node.is<Schemas>() || ...);
}

/// Whether its output only holds numbers that it was given, in another place, type or encoding.
bool passesNumbersOn(Node node) {
    if (node.is<ops::Pointwise>()) {
        Program const program = node.as<ops::Pointwise>().program;
        return program.size() == 2 && program[1].opcode == Opcode::kCast && isFloat(program[0].type) &&
               isFloat(program[1].type);
    }
    return isOneOf<ops::Reshape, ops::Transpose, ops::Slice, ops::Expand, ops::Concat, ops::Pad, ops::Gather,
                   ops::GatherElements, ops::GatherNd, ops::Dequantize, ops::CacheWrite, ops::Resume>(node);
}

/// The nodes of one operator, and how each of their values comes about and is used.
class Region {
public:
    /// With `inputsAreInner`, for a loop's body, the inputs are results of the operator too.
    Region(Values const& inputs, Values const& outputs, bool inputsAreInner = false) {
        for (Value const input : inputs) {
            mFacts[input.info()] = {.isComputed = inputsAreInner, .isSeen = true};
        }
        for (Value const output : outputs) {
            mFacts[output.info()].isOutput = true;
        }
        collectNodes(outputs);
        std::ranges::for_each(mNodes, [this](Node node) { noteResults(node); });
        std::for_each(mNodes.rbegin(), mNodes.rend(), [this](Node node) { noteUses(node); });
    }

    bool roundsOnItsWay() const {
        auto const projectsInHalf = [](Node node) { return node.is<ops::MatMul>() && isHalf(node.output().type()); };
        return std::ranges::any_of(mNodes, [this](Node node) { return castsEarly(node) || leavesHalfTensor(node); }) ||
               (std::ranges::any_of(mNodes, isOneOf<ops::Attention>) && std::ranges::any_of(mNodes, projectsInHalf));
    }

    Values resumedInputs() const {
        Values resumed;
        for (Node const node : mNodes) {
            if (node.is<ops::Resume>()) {
                resumed.push_back(node.input(1));
            }
        }
        return resumed;
    }

    void mark(VInnerValues& marks) const {
        for (auto const& [value, facts] : mFacts) {
            if (isInner(value)) {
                marks.mark(*value);
            }
        }
        for (Node const node : mNodes) {
            if (node.is<ops::Loop>()) {
                VGraph const& body = *node.as<ops::Loop>().body;
                Values results;
                std::ranges::transform(body.outputs(), std::back_inserter(results), &GraphOutput::value);
                Region({body.inputs().begin(), body.inputs().end()}, results, true).mark(marks);
            }
        }
    }

private:
    enum Use { kInPointwise = 1, kInNorm = 2, kElsewhere = 4 };

    struct Facts {
        bool isComputed = false;
        bool isSeen = false;
        bool isOutput = false;
        /// The kinds of node that compute with it.
        int uses = 0;
    };

    /// Each comes after those that it reads.
    void collectNodes(Values const& outputs) {
        std::vector<std::pair<Node, size_t>> path;
        auto const enter = [&](Value value) {
            if (value && value.producer() && !mFacts[value.info()].isSeen) {
                std::ranges::for_each(value.producer().outputs(), [&](Value own) { mFacts[own.info()].isSeen = true; });
                path.emplace_back(value.producer(), 0);
            }
        };
        for (Value const output : outputs) {
            for (enter(output); !path.empty();) {
                if (auto& [node, next] = path.back(); next < node.inputCount()) {
                    enter(node.input(next++));
                } else {
                    mNodes.push_back(node);
                    path.pop_back();
                }
            }
        }
    }

    void noteResults(Node node) {
        auto const isComputed = [&](Value input) {
            return isFloat(input.type()) && mFacts[input.info()].isComputed && !mFacts[input.info()].isOutput;
        };
        bool const computes = !passesNumbersOn(node) || std::ranges::any_of(node.inputs(), isComputed);
        for (Value const output : node.outputs()) {
            mFacts[output.info()].isComputed = computes;
        }
    }

    void noteUses(Node node) {
        int const uses = passesNumbersOn(node)       ? mFacts[node.output().info()].uses
                         : node.is<ops::Pointwise>() ? kInPointwise
                         : node.is<ops::Normalize>() ? kInNorm
                                                     : kElsewhere;
        // In a 16-bit build attention takes its heads in 16 bits, and their saturation is reported like any tensor's.
        // What is resumed stands for an input of the model, and has its type.
        for (Value const input : isOneOf<ops::Attention, ops::Resume>(node) ? Values() : node.inputs()) {
            mFacts[input.info()].uses |= uses;
        }
    }

    bool isInner(Value value) const {
        Facts const& facts = mFacts.at(value.info());
        return value && facts.isComputed && !facts.isOutput && facts.uses != 0 &&
               (value.type() == Type::kFloat32 || isHalf(value.type()));
    }

    bool castsEarly(Node node) const {
        Program program = node.is<ops::Pointwise>() ? node.as<ops::Pointwise>().program : Program();
        if (!program.empty() && !isInner(node.output())) {
            program.pop_back();
        }
        return std::ranges::any_of(program, [](Instruction const& instruction) {
            return instruction.opcode == Opcode::kCast && isHalf(instruction.type);
        });
    }

    /// Programs carry FP32, and fusion joins them to each other, to a norm and to the end of a product.
    bool leavesHalfTensor(Node node) const {
        int const fusingUses = node.is<ops::Pointwise>() ? kInPointwise | kInNorm
                               : isOneOf<ops::Conv, ops::Deconv, ops::MatMul, ops::Normalize>(node) ? kInPointwise
                                                                                                    : 0;
        // A loop's state is rounded at every step.
        return !passesNumbersOn(node) && std::ranges::any_of(node.outputs(), [&](Value output) {
            return isHalf(output.type()) &&
                   (node.is<ops::Loop>() || (isInner(output) && (mFacts.at(output.info()).uses & ~fusingUses) != 0));
        });
    }

    std::vector<Node> mNodes;
    std::unordered_map<ValueInfo const*, Facts> mFacts;
};

} // namespace

bool roundsOnItsWay(Values const& inputs, Values const& outputs) {
    return std::ranges::any_of(inputs, [](Value input) { return input && isHalf(input.type()); }) &&
           Region(inputs, outputs).roundsOnItsWay();
}

Values resumedInputs(Values const& inputs, Values const& outputs) { return Region(inputs, outputs).resumedInputs(); }

void markInnerValues(Graph const& graph, Values const& inputs, Values const& outputs) {
    Region(inputs, outputs).mark(innerValuesOf(graph.raw()));
}

} // namespace kiln::lowering
