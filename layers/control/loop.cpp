#include "layers/common/rules.h"
#include "layers/control/storage.h"
#include "layers/control/subgraph.h"

#include <kiln/ops/control.h>

namespace kiln::layers {
namespace {

/// Bytes that grow by doubling.
class Buffer {
public:
    void* data() const { return mBlock.get(); }
    void clear() { mSize = 0; }

    void append(Storage const& storage, Tensor const& tensor) {
        size_t const bytes = bytesOf(tensor.shape);
        if (mBlock == nullptr || mSize + bytes > mCapacity) {
            mCapacity = std::max(mSize + bytes, 2 * mCapacity);
            std::shared_ptr<void> larger = storage.allocate(mCapacity);
            storage.copy(larger.get(), data(), mSize);
            mBlock = std::move(larger);
        }
        storage.copy(static_cast<char*>(data()) + mSize, tensor.data, bytes);
        mSize += bytes;
    }

private:
    std::shared_ptr<void> mBlock;
    size_t mSize = 0;
    size_t mCapacity = 0;
};

/// One run of a loop.
class Iterations {
public:
    Iterations(Node node, Run run)
        : mNode(node), mRun(run), mLoop(node.as<ops::Loop>()), mStorage(run), mArguments(tensorsFrom(node, run, 1)),
          mCounter(mStorage.allocate(sizeof mCount)), mCarried(2 * mLoop.carried),
          mStacked(node.outputCount() - mLoop.carried) {
        mArguments[0] = {linearShape(Type::kInt64, {}), mCounter.get()};
    }

    int64_t count() const { return mCount; }

    /// Runs the body once, and gives its condition.
    bool advance() {
        mStorage.copy(mCounter.get(), &mCount, sizeof mCount, Direction::kToDevice);
        Tensors const results = callSubgraph(mRun, mLoop.body, mArguments);
        for (int64_t index = 0; index < mLoop.carried; ++index) {
            // Buffers alternate, as a result may be another argument passed through.
            Buffer& buffer = mCarried[2 * index + mCount % 2];
            buffer.clear();
            buffer.append(mStorage, results[1 + index]);
            mArguments[1 + index] = {results[1 + index].shape, buffer.data()};
        }
        for (size_t index = 0; index < mStacked.size(); ++index) {
            Tensor const& layer = results[1 + mLoop.carried + index];
            Stack& stack = mStacked[index];
            if (mCount > 0 && dimsOf(layer.shape) != stack.dims) {
                fail("iteration ", mCount, " gives the shape ", dimsOf(layer.shape), " to stack on ", stack.dims);
            }
            stack.dims = dimsOf(layer.shape);
            stack.buffer.append(mStorage, layer);
        }
        ++mCount;
        return mStorage.read<uint8_t>(results[0].data) != 0;
    }

    Tensors results() const {
        Tensors tensors(mArguments.begin() + 1, mArguments.begin() + 1 + mLoop.carried);
        for (Stack const& stack : mStacked) {
            Value const output = mNode.output(tensors.size());
            Ints dims{mCount};
            for (int64_t axis = 1; axis < output.rank(); ++axis) {
                dims.push_back(mCount > 0 ? stack.dims[axis - 1] : lengthWithoutIterations(output.dim(axis)));
            }
            tensors.push_back({linearShape(output.type(), dims), stack.buffer.data()});
        }
        return tensors;
    }

private:
    struct Stack {
        Ints dims;
        Buffer buffer;
    };

    int64_t lengthWithoutIterations(Dim length) const {
        return std::ranges::count(mNode.symbols(), length) > 0 ? 0 : mRun.evaluate(length);
    }

    Node mNode;
    Run mRun;
    ops::Loop mLoop;
    Storage mStorage;
    Tensors mArguments;
    int64_t mCount = 0;
    std::shared_ptr<void> mCounter;
    std::vector<Buffer> mCarried;
    std::vector<Stack> mStacked;
};

class LoopOp final : public Op {
public:
    using Schema = ops::Loop;

    void infer(Node node, Inference result) const override {
        auto const loop = node.as<Schema>();
        Values const results = checkedResults(node, loop);
        for (int64_t index = 0; index < loop.carried; ++index) {
            Value const parameter = loop.body->inputs()[1 + index];
            Value const next = results[1 + index];
            expectAlike(next, parameter, "a carried output of the body");
            Shape shape = node.input(2 + index).shape();
            for (int64_t axis = 0; axis < next.rank(); ++axis) {
                if (next.dim(axis) != parameter.dim(axis) && next.dim(axis) != shape[axis]) {
                    shape[axis] = result.symbol(INT64_MAX);
                }
            }
            result.output(next.type(), shape);
        }
        if (std::ssize(results) == 1 + loop.carried) {
            return;
        }
        Dim const iterations = iterationsOf(node, result, results[0]);
        for (size_t index = 1 + loop.carried; index < results.size(); ++index) {
            Shape shape{iterations};
            for (Dim const length : results[index].shape()) {
                shape.push_back(isKnownOutside(node, length) ? length : result.symbol(rangeOf(length).max));
            }
            requireShape(result, shape);
            result.output(results[index].type(), shape);
        }
    }

    void reference(Node node, Run run) const override { execute(node, run); }

    static void execute(Node node, Run run) {
        auto const limit = Storage(run).read<int64_t>(run.in(0));
        bool goesOn = Storage(run).read<uint8_t>(run.in(1)) != 0;
        Iterations iterations(node, run);
        while (goesOn && iterations.count() < limit) {
            goesOn = iterations.advance();
        }
        deliver(node, run, iterations.results());
    }

private:
    static Values checkedResults(Node node, ops::Loop const& loop) {
        expectAtLeastInputs(node, 2);
        expectScalar(node.input(0), Type::kInt64, "the limit");
        expectScalar(node.input(1), Type::kBool, "the condition");
        expectWithin(loop.carried, 0, static_cast<int64_t>(node.inputCount()) - 2, "'carried'");
        checkArguments(loop.body, 1, inputsFrom(node, 2), "the body");
        expectScalar(loop.body->inputs()[0], Type::kInt64, "the body's first input");
        Values results = outputsOf(*loop.body);
        if (std::ssize(results) < 1 + loop.carried) {
            fail("the body gives ", results.size(), " outputs, too few for a condition and ", loop.carried,
                 " carried values");
        }
        expectType(results[0], Type::kBool, "the body's condition");
        if (results[0].count() != 1) {
            fail("the body's condition must be one element, not ", results[0].shape());
        }
        return results;
    }

    static Dim iterationsOf(Node node, Inference result, Value bodyCondition) {
        auto const isTrue = [](Value condition) { return condition.hasElements() && condition.elements()[0] == 1; };
        Value const limit = node.input(0);
        Dim const most = limit.hasElements() ? maxOf(limit.elements()[0], 0) : Dim(INT64_MAX);
        if (limit.hasElements() && isTrue(node.input(1)) && isTrue(bodyCondition)) {
            return most;
        }
        // A symbol's bound is also the guess at its size, and a large limit only means "until the condition fails".
        constexpr int64_t kLargestLikelyCount = 4096;
        return result.symbol(optimumOf(most) <= kLargestLikelyCount ? most : Dim(INT64_MAX));
    }

    /// Any other length may rest on symbols that only exist during an iteration.
    static bool isKnownOutside(Node node, Dim length) {
        return length.isConstant() || std::ranges::any_of(node.info()->inputs, [&](ValueInfo const* input) {
                   return std::ranges::count(input->shape, length) > 0;
               });
    }
};

KILN_REGISTER(registry) { addControl<LoopOp>(registry); }

} // namespace
} // namespace kiln::layers
