// Convolution and its transpose, as one matrix product for each tap of the window.
#include "layers/window/conv.h"

#include "layers/common/products.h"
#include "layers/common/rules.h"
#include "layers/window/geometry.h"

#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

Geometry geometryOf(ops::Conv const& conv, Node node) { return {conv, axesOf(node.input(1), 2)}; }

void checkOperands(ops::Conv const& conv, Node node, Inference result) {
    expectAtLeastRank(node.input(), 3, "the input");
    expectRank(node.input(1), node.input().rank(), "the weights");
    expectWithin(conv.groups, 1, INT32_MAX, "'groups'");
    result.require(isEqual(floorMod(node.input(1).dim(0), conv.groups), 0), "the weights ", node.input(1).shape(),
                   " cannot be split into ", conv.groups, " groups");
    geometryOf(conv, node).check(node.input(), result);
}

Shape spread(Geometry const& geometry, Value input) {
    Shape lengths = axesOf(input, 2);
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
        lengths[axis] = (lengths[axis] - 1) * geometry.strides[axis] + geometry.extent(axis) -
                        geometry.padsBefore[axis] - geometry.padsAfter[axis];
    }
    return lengths;
}

/// The sizes of one group of one image.
struct GroupSizes {
    int64_t inputChannels;
    int64_t outputChannels;
    int64_t inputPlane;
    int64_t outputPlane;

    GroupSizes(Run run, int64_t groups)
        : inputChannels(run.input().dims[1] / groups), outputChannels(run.output().dims[1] / groups),
          inputPlane(volume(run.input(), 2)), outputPlane(volume(run.output(), 2)) {}
};

template <typename Schema>
class ConvolutionOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const conv = node.as<Schema>();
        checkFactorTypes(node, kIsQuantized<Schema>);
        Shape const shape = convolvedShape(conv, node, result, kTransposed);
        inferEpilogue(node, result, 2, conv.epilogue, sumTypeOf<Schema>(node), shape);
    }

    void reference(Node node, Run run) const override {
        auto const conv = node.as<Schema>();
        Taps const taps(geometryOf(conv, node), run, kTransposed ? run.input() : run.output(),
                        kTransposed ? run.output() : run.input());
        withNumber(run.input().type, [&]<typename Number>(Number) {
            storeThroughEpilogue(node, run, 2, conv.epilogue, sumTypeOf<Schema>(node),
                                 sum<Number>(run, taps, conv.groups));
        });
    }

    Values expand(Node node, Graph const& graph) const override {
        if (!kIsQuantized<Schema>) {
            return splitOffEpilogue<Schema>(node, graph);
        }
        Values const aligned = withAlignedDepth(node, graph, 1, 1);
        return aligned.empty() ? multiplyInFloat<ops::Conv>(node, graph)
                               : Values{graph.add(node.as<Schema>(), aligned)};
    }

private:
    static constexpr bool kTransposed = std::is_same_v<Schema, ops::Deconv>;

    template <typename Number>
    static std::vector<Number> sum(Run run, Taps const& taps, int64_t groups) {
        GroupSizes const sizes(run, groups);
        std::vector<Number> const input = loadInput<Number>(run, 0);
        std::vector<Number> const weights = loadInput<Number>(run, 1);
        std::vector<Number> sums(volume(run.output()));
        std::vector<Number> matrix(sizes.outputChannels * sizes.inputChannels);
        for (int64_t tap = 0; tap < taps.count() && !sums.empty(); ++tap) {
            Ints const offsets = taps.offsets(tap);
            for (int64_t group = 0; group < groups; ++group) {
                for (int64_t to = 0; to < sizes.outputChannels; ++to) {
                    for (int64_t from = 0; from < sizes.inputChannels; ++from) {
                        int64_t const pair =
                            kTransposed ? from * sizes.outputChannels + to : to * sizes.inputChannels + from;
                        matrix[to * sizes.inputChannels + from] =
                            weights[(group * matrix.size() + pair) * taps.count() + tap];
                    }
                }
                for (int64_t image = 0; image < run.input().dims[0]; ++image) {
                    int64_t const part = image * groups + group;
                    addTap(sizes, offsets, matrix.data(), input.data() + part * sizes.inputChannels * sizes.inputPlane,
                           sums.data() + part * sizes.outputChannels * sizes.outputPlane);
                }
            }
        }
        return sums;
    }

    /// A convolution gathers and then multiplies; its transpose multiplies and then scatters.
    template <typename Number>
    static void addTap(GroupSizes const& sizes, Ints const& offsets, Number const* matrix, Number const* input,
                       Number* sums) {
        int64_t const windows = std::ssize(offsets);
        int64_t const channels = kTransposed ? sizes.outputChannels : sizes.inputChannels;
        std::vector<Number> tapped(channels * windows);
        if constexpr (kTransposed) {
            addProduct(matrix, input, tapped.data(), sizes.outputChannels, sizes.inputChannels, windows);
        }
        for (int64_t channel = 0; channel < channels; ++channel) {
            for (int64_t window = 0; window < windows; ++window) {
                if (offsets[window] < 0) {
                    continue;
                }
                if constexpr (kTransposed) {
                    sums[channel * sizes.outputPlane + offsets[window]] += tapped[channel * windows + window];
                } else {
                    tapped[channel * windows + window] = input[channel * sizes.inputPlane + offsets[window]];
                }
            }
        }
        if constexpr (!kTransposed) {
            addProduct(matrix, tapped.data(), sums, sizes.outputChannels, sizes.inputChannels, windows);
        }
    }
};

KILN_REGISTER(registry) {
    registry.addOp<ConvolutionOp<ops::Conv>>(ops::Conv::op());
    registry.addOp<ConvolutionOp<ops::Deconv>>(ops::Deconv::op());
    registry.addOp<ConvolutionOp<ops::QuantizedConv>>(ops::QuantizedConv::op());
}

} // namespace

Shape convolvedShape(ops::Conv const& conv, Node node, Inference result, bool isTransposed) {
    checkOperands(conv, node, result);
    Value const input = node.input();
    Value const weights = node.input(1);
    Dim const whole = weights.dim(0);
    Dim const grouped = weights.dim(1) * conv.groups;
    result.require(isEqual(input.dim(1), isTransposed ? whole : grouped), "the input ", input.shape(),
                   " does not have the channels that the weights ", weights.shape(), " take in ", conv.groups,
                   " group(s)");
    Geometry const geometry = geometryOf(conv, node);
    Shape const shape =
        joined({input.dim(0), isTransposed ? grouped : whole},
               isTransposed ? spread(geometry, input) : geometry.positions(input.shape(), result, false));
    requireShape(result, shape);
    return shape;
}

} // namespace kiln::layers
