// The tactics "cuda.if" and "cuda.loop", for nodes whose results have shapes that are known beforehand. In a recorded
// graph the GPU decides. Otherwise the host does, and waits only for what the shapes do not tell.
#include "backends/cuda/conditions.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/control.h>
#include <kiln/sdk/subgraph.h>

namespace kiln::cuda {
namespace {

constexpr size_t kMostMoves = 32;

using Tensors = std::vector<Tensor>;

/// As in control_copy.cuh.
struct Move {
    void const* from = nullptr;
    void* to = nullptr;
    size_t bytes = 0;
    int64_t const* layer = nullptr;
};

/// As in control_decide.cuh.
struct Decision {
    void const* condition = nullptr;
    int64_t* iteration = nullptr;
    int64_t limit = 0;
    Conditions::Handle handle = 0;
    bool isFirst = true;
};

Dispatch compileCopy(Task const& task) {
    constexpr int kThreads = 256;
    constexpr int64_t kBlockBytes = int64_t{2} * kThreads * kVectorBytes;
    size_t const carried = task.self().is<ops::Loop>() ? task.as<ops::Loop>().carried : task.outputs.size();
    Dim largest = 1;
    for (size_t index = 0; index < task.outputs.size(); ++index) {
        Value const output = task.output(index);
        largest = maxOf(largest, volume(output.shape(), index < carried ? 0 : 1) * sizeOf(output.type()));
    }
    Dim const blocks = minOf(ceilDiv(largest, kBlockBytes), 8 * propertiesOf(task).multiprocessors);
    Generator generator(task);
    generator.constant("kMostMoves", kMostMoves);
    return generator.compile("control_copy", {{blocks, std::min(task.outputs.size(), kMostMoves), 1}, kThreads});
}

Dispatch compileDecision(Task const& task, bool steersGraph) {
    Generator generator(task);
    generator.constant("kSteersGraph", steersGraph);
    return generator.compile("control_decide", {{1, 1, 1}, 1});
}

/// The launcher of either op.
class Control {
public:
    Control(Node node, Launch copy, Launch count, Launch steer)
        : mNode(node), mCopy(std::move(copy)), mCount(std::move(count)), mSteer(std::move(steer)) {}

    void operator()(Run run) const { mNode.is<ops::If>() ? branch(run) : loop(run); }

private:
    void branch(Run run) const {
        auto const schema = mNode.as<ops::If>();
        auto const take = [&](VGraph const* graph) {
            std::vector<Move> moves;
            for (Tensor const& result : callSubgraph(run, graph, tensorsFrom(mNode, run, 1))) {
                moves.push_back(moveTo(run, moves.size(), result));
            }
            copy(run, moves);
        };
        Conditions* const conditions = mNode.input().hasElements() ? nullptr : Conditions::ifRecording(run);
        if (conditions == nullptr) {
            return take(scalar<uint8_t>(run, 0) != 0 ? schema.thenBranch : schema.elseBranch);
        }
        Decision const decision{.condition = run.in(), .handle = conditions->newHandle()};
        mSteer(run, decision);
        conditions->addBranch(decision.handle, [&] { take(schema.thenBranch); }, [&] { take(schema.elseBranch); });
    }

    /// The carried values live in the node's outputs.
    void loop(Run run) const {
        auto const schema = mNode.as<ops::Loop>();
        Decision decision{run.in(1), static_cast<int64_t*>(run.workspace(sizeof(int64_t))), scalar<int64_t>(run, 0)};
        Tensors arguments = tensorsFrom(mNode, run, 1);
        arguments[0] = {linearShape(Type::kInt64, {}), decision.iteration};
        std::vector<Move> moves;
        for (int64_t index = 0; index < schema.carried; ++index) {
            moves.push_back(moveTo(run, index, arguments[1 + index]));
            arguments[1 + index].data = run.out(index);
        }
        copy(run, moves);
        auto const iterate = [&] {
            Tensors const results = callSubgraph(run, schema.body, arguments);
            moves.clear();
            for (int64_t index = 0; index + 1 < std::ssize(results); ++index) {
                moves.push_back(
                    moveTo(run, index, results[1 + index], index < schema.carried ? nullptr : decision.iteration));
            }
            copy(run, moves);
            decision.condition = results[0].data;
            decision.isFirst = false;
        };
        if (Conditions* const conditions = Conditions::ifRecording(run)) {
            decision.handle = conditions->newHandle();
            mSteer(run, decision);
            return conditions->addLoop(decision.handle, decision.limit, [&] { iterate(), mSteer(run, decision); });
        }
        Value const condition = schema.body->outputs()[0].value;
        bool const alwaysHolds = condition.hasElements() && condition.elements()[0] == 1;
        bool goesOn = scalar<uint8_t>(run, 1) != 0;
        for (int64_t count = 0; goesOn && count < decision.limit; ++count) {
            mCount(run, decision);
            iterate();
            goesOn = alwaysHolds || fetch<uint8_t>(run, decision.condition) != 0;
        }
    }

    template <typename Element>
    static Element fetch(Run run, void const* address) {
        Element element{};
        run.site().copy(&element, address, sizeof element, Direction::kToHost);
        return element;
    }

    template <typename Element>
    Element scalar(Run run, size_t input) const {
        Value const value = mNode.input(input);
        return value.hasElements() ? static_cast<Element>(run.evaluate(value.elements()[0]))
                                   : fetch<Element>(run, run.in(input));
    }

    static Move moveTo(Run run, size_t output, Tensor const& tensor, int64_t const* layer = nullptr) {
        Ints wanted = dimsOf(run.output(output));
        wanted.erase(wanted.begin(), wanted.begin() + (layer != nullptr ? 1 : 0));
        if (dimsOf(tensor.shape) != wanted) {
            fail("output ", output, " gets the shape ", dimsOf(tensor.shape), " instead of ", wanted);
        }
        return {tensor.data, run.out(output), bytesOf(tensor.shape), layer};
    }

    void copy(Run run, std::vector<Move> const& moves) const {
        for (size_t first = 0; first < moves.size(); first += kMostMoves) {
            std::array<Move, kMostMoves> some;
            std::copy_n(&moves[first], std::min(kMostMoves, moves.size() - first), some.begin());
            mCopy(run, some);
        }
    }

    Node mNode;
    Launch mCopy;
    Launch mCount;
    Launch mSteer;
};

class ControlKernel final : public Kernel {
public:
    explicit ControlKernel(Task const& task)
        : mNode(task.self()),
          mDispatches{compileCopy(task), compileDecision(task, false), compileDecision(task, true)} {}

    void load(Site /*site*/) override { std::ranges::for_each(mDispatches, &Dispatch::load); }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        return Control(mNode, {mDispatches[0], shapes}, {mDispatches[1], shapes}, {mDispatches[2], shapes});
    }

private:
    Node mNode;
    std::array<Dispatch, 3> mDispatches;
};

Proposals offer(Task const& task) {
    if (!task.node->symbols.empty()) {
        return {};
    }
    Proposal proposal = task.propose(Layout::kLinear);
    // It saves the waits of the tactic that every device has, whose estimate is the plain one.
    proposal.microseconds /= 2;
    if (task.self().is<ops::Loop>()) {
        Value const limit = task.input();
        proposal.runsOnHost = !limit.hasElements() || optimumOf(limit.elements()[0]) > kMostRecordedIterations;
        proposal.variant = proposal.runsOnHost ? "unbounded" : "bounded";
        proposal.workspaceBytes = sizeof(int64_t);
    }
    return {proposal};
}

KernelPtr create(Task const& task) { return std::make_unique<ControlKernel>(task); }

KILN_REGISTER(registry) {
    addTactic<ops::If>(registry, create, offer);
    addTactic<ops::Loop>(registry, create, offer);
}

} // namespace
} // namespace kiln::cuda
