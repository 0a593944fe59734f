// What the rewrites of 8-bit builds share: tensors with their scales, and the product of two of them.
#pragma once

#include <kiln/sdk/layer.h>

#include <optional>

namespace kiln::rewrites {

bool isEightBitBuild(Environment environment);
bool isForCpu(Environment environment);
/// Whether a model's own quantize and dequantize nodes become 8-bit products.
bool fusesQuantization(Environment environment);
inline bool isEightBit(Type type) { return type == Type::kInt8 || type == Type::kUInt8 || type == Type::kFloat8; }
/// The number of steps that a range spans.
inline double largestStep(Type type) { return type == Type::kInt8 ? 127 : type == Type::kUInt8 ? 255 : 448; }

/// It stands for (steps - zero) * scale.
struct Activation {
    Value steps;
    double scale;
    double zero = 0;
};

/// Likewise for a constant, with a scale and a zero point for each output channel.
struct Weights {
    Value steps;
    Reals scales;
    Reals zeros;
    /// Empty, or what to add to each channel of the product.
    Reals corrections = {};
};

/// The elements of a convolution's or a matmul's weights, by output channel.
class Channels {
public:
    explicit Channels(Node layer);

    int64_t count() const { return mCount; }
    /// The shape in which one number for each channel broadcasts to the layer's result.
    Shape const& resultShape() const { return mResultShape; }
    /// Likewise to its weights.
    Shape const& weightShape() const { return mWeightShape; }

    /// The input channel that an element multiplies, within its group.
    int64_t sourceOf(int64_t index) const { return index / mSourceRun % mSources; }
    /// Likewise among all input channels.
    int64_t inputOf(int64_t index) const { return index / (mTotal / mGroups) * mSources + sourceOf(index); }
    /// From an element to that of the next input channel.
    int64_t sourceStride() const { return mSourceRun; }

    /// Calls visit(index of the element, its channel), in the order of memory.
    template <typename Visit>
    void forEachWeight(Visit const& visit) const {
        for (int64_t index = 0; index < mTotal;) {
            for (int64_t channel = 0; channel < mCount; ++channel) {
                for (int64_t const end = index + mRun; index < end; ++index) {
                    visit(index, channel);
                }
            }
        }
    }

private:
    int64_t mTotal;
    int64_t mCount;
    int64_t mGroups;
    int64_t mRun;
    int64_t mSources;
    int64_t mSourceRun;
    Shape mResultShape;
    Shape mWeightShape;
};

/// The number that all elements of a constant have.
std::optional<double> uniformNumber(Value value);

/// One that gives no indices. Scaling or rounding its input does the same to its result.
bool isPlainMaxPool(Node node);
/// Whether quantizing its inputs to `type` gives what quantizing its output gives.
bool onlyPicksElements(Node node, Type type);

/// Whether it is the result of an 8-bit product, or comes from one by a few pointwise steps.
bool followsProduct(Value value, int steps = 3);

/// A float32 constant that stays so in a 16-bit build, where a scale would lose its digits.
Value exactConstant(Graph const& graph, Shape const& shape, Reals const& numbers);

/// What the convolution or matmul `layer` gives, with its epilogue, from an 8-bit product of these factors.
Value multiplyIn8Bits(Graph const& graph, Node layer, Activation input, Weights weights);

} // namespace kiln::rewrites
