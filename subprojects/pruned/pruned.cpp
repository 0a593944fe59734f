// For pruned models: a CPU tactic for matmul that skips the zeros of constant weights, and a fusion that leaves out
// the columns which a following gather would drop. The tuner takes the tactic where it beats the dense ones.
#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/sdk/manifest.h>

#include <cmath>
#include <optional>

using namespace kiln;

namespace {

bool hasConstantMatrix(Node product) {
    Value const weights = product.input(1);
    return weights.isConstant() && weights.rank() == 2 && weights.type() == Type::kFloat32;
}

/// gather(x . W, columns) becomes x . gather(W, columns), whose gather Kiln then folds.
bool fuseColumnGather(Node gather, Graph const& graph, Environment /*environment*/) {
    Value const all = gather.input(0);
    Value const columns = gather.input(1);
    Node const product = all.producer();
    if (!product.is<ops::MatMul>() || all.soleUser() != gather || product.info()->hasPrecision ||
        !product.as<ops::MatMul>().epilogue.empty() || !hasConstantMatrix(product) ||
        gather.as<ops::Gather>().axis != all.rank() - 1 || !columns.isConstant() || columns.rank() != 1 ||
        toInt(columns.dim(0)) > toInt(all.dim(-1))) {
        return false;
    }
    graph.replace(gather.output(),
                  ops::matmul(graph, product.input(0), graph.add(ops::Gather{1}, {product.input(1), columns})));
    return true;
}

struct Ending {
    bool addsBias;
    bool rectifies;
};

/// Empty for any epilogue but a bias for each column, a ReLU, or both.
std::optional<Ending> endingOf(Node product) {
    Program const epilogue = product.as<ops::MatMul>().epilogue;
    Ending const ending{product.inputCount() == 3, !epilogue.empty() && epilogue.back().opcode == Opcode::kRelu};
    ProgramBuilder builder;
    int32_t result = builder.input(0, Type::kFloat32);
    result = ending.addsBias ? builder.apply(Opcode::kAdd, result, builder.input(1, Type::kFloat32)) : result;
    result = ending.rectifies ? builder.apply(Opcode::kRelu, result) : result;
    bool const biasFits = !ending.addsBias || product.input(2).shape() == Shape{product.input(1).dim(1)};
    return biasFits && (epilogue.empty() || epilogue == builder.finish(result)) ? std::optional(ending) : std::nullopt;
}

class SparseKernel final : public Kernel {
public:
    SparseKernel(Value weights, Ending ending)
        : mDepth(toInt(weights.dim(0))), mColumns(toInt(weights.dim(1))), mWeights(weights), mEnding(ending) {}

    void load(Site /*site*/) override {
        for (int64_t column = 0; column < mColumns; ++column) {
            for (int64_t row = 0; row < mDepth; ++row) {
                if (float const weight = mWeights.data<float>()[row * mColumns + column]; weight != 0) {
                    mEntries.push_back({static_cast<int32_t>(row), weight});
                }
            }
            mColumnEnds.push_back(mEntries.size());
        }
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        return [this, rows = volume(shapes.output(), 0, shapes.output().rank - 1)](Run run) {
            for (int64_t row = 0; row < rows; ++row) {
                multiply(run.in<float>() + row * mDepth, mEnding.addsBias ? run.in<float>(2) : nullptr,
                         run.out<float>() + row * mColumns);
            }
        };
    }

private:
    struct Entry {
        int32_t row;
        float weight;
    };

    void multiply(float const* x, float const* bias, float* y) const {
        auto const isNotFinite = [](float element) { return !std::isfinite(element); };
        int64_t const notFinite = std::count_if(x, x + mDepth, isNotFinite);
        size_t entry = 0;
        for (int64_t column = 0; column < mColumns; ++column) {
            float sum = 0;
            int64_t met = 0;
            for (; entry < mColumnEnds[column]; ++entry) {
                float const element = x[mEntries[entry].row];
                sum += element * mEntries[entry].weight;
                met += notFinite > 0 && isNotFinite(element) ? 1 : 0;
            }
            // A skipped zero times an infinity or a NaN would have been NaN.
            sum = met < notFinite ? NAN : sum + (bias != nullptr ? bias[column] : 0);
            y[column] = mEnding.rectifies && sum < 0 ? 0 : sum;
        }
    }

    int64_t mDepth;
    int64_t mColumns;
    Value mWeights;
    Ending mEnding;
    std::vector<Entry> mEntries;
    std::vector<size_t> mColumnEnds;
};

class SparseMatMul final : public Tactic {
    Proposals offer(Task const& task) const override {
        if (!hasConstantMatrix(task.self()) || !endingOf(task.self()) || toInt(task.input(1).dim(0)) > INT32_MAX) {
            return {};
        }
        Value const weights = task.input(1);
        int64_t const count = toInt(weights.count());
        int64_t const kept = count - std::count(weights.data<float>(), weights.data<float>() + count, 0.0F);
        // Timings are shared between nodes of one shape and variant, and this one's depends on the weights.
        Proposal proposal = task.propose(Layout::kLinear, text(kept, " weights"));
        proposal.inputs[1].layout = Layout::kPacked;
        constexpr double kStepsPerMicrosecond = 1000;
        Dim const steps =
            volume(task.output().shape(), 0, task.output().rank() - 1) * (weights.dim(0) + weights.dim(1) + kept);
        proposal.microseconds = 1 + static_cast<double>(optimumOf(steps)) / kStepsPerMicrosecond;
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return std::make_unique<SparseKernel>(task.input(1), endingOf(task.self()).value());
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addRewrite("pruned.fuse-column-gather", ops::Gather::op(), Phase::kMerge, fuseColumnGather);
    registry.addTactic<SparseMatMul>("pruned.matmul", ops::MatMul::op(), "cpu");
}

KILN_DESCRIBED_PLUGIN("pruned", manifest) {
    manifest.sample("chosen_columns", [](Graph const& graph) {
        Value const x = graph.input("x", Type::kFloat32, {graph.symbol("rows"), 2});
        Value const weights = graph.constant(Type::kFloat32, {2, 4}, std::vector<float>{0, 1, 0, -2, 3, 0, 0, 4});
        Value const columns = graph.constant(Type::kInt64, {3}, Ints{3, 0, 2});
        graph.output(graph.add(ops::Gather{1}, {ops::matmul(graph, x, weights), columns}), "y");
    });
}
