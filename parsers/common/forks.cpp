// Where a rank depends on the run, the nodes that follow are lowered for both ranks, as the branches of an If, up to
// the point where the ranks agree again.
#include "parsers/common/import.h"
#include "parsers/common/scope.h"

#include <kiln/ops/control.h>

#include <algorithm>

namespace kiln::parsers {

namespace {

constexpr size_t kMaxForkedNodes = 64;

/// The nodes of a trial end before the ranks agree.
struct Unjoined {};

/// A value that is known while building must stay so, and an If's output is not.
bool canJoin(Operand const& first, Operand const& second) {
    Value const left = first.value;
    Value const right = second.value;
    if (!left || !right || left.type() != right.type() || left.rank() != right.rank()) {
        return false;
    }
    return !left.hasElements() || !right.hasElements() ||
           (left.shape() == right.shape() && left.elements() == right.elements());
}

} // namespace

/// The node that forks, and those after it that depend on it.
class Scope::Region {
public:
    Region(Scope& scope, Fork const& fork, NodeQueue& pending, Names const& wanted)
        : mScope(scope), mFork(fork), mPending(pending), mWanted(wanted), mKept(fork.usual), mReason(fork.reason) {}

    /// Lowers its nodes, or else settles for one answer and puts them back.
    void lower() {
        Import& import = mScope.import();
        Outcome outcome = Outcome::kUnjoined;
        for (size_t count = 1; count <= kMaxForkedNodes && outcome == Outcome::kUnjoined; count *= 2) {
            if (!growTo(count) || !import.affordsTrial(mNodes.size(), mPending.size())) {
                break;
            }
            import.beginTrial();
            outcome = tryBothWays();
            import.endTrial(outcome == Outcome::kJoined);
        }
        if (outcome == Outcome::kJoined) {
            return;
        }
        if (outcome == Outcome::kUnjoined && mScope.mIsTrial) {
            throw Unjoined();
        }
        mPending.insert(mPending.begin(), mNodes.begin(), mNodes.end());
        std::string const message =
            text("the engine refuses runs in which ", mFork.cases[mKept ? 0 : 1], ", since ", mReason);
        Graph const graph = mScope.mGraph.named(mNodes[0]->name);
        graph.require(isEqual(graph.readElements(mFork.condition)[0], mKept ? 1 : 0), message);
        import.warn(message);
        mScope.mDecisions.emplace_back(mFork.question, mKept);
    }

private:
    enum class Outcome { kJoined, kUnjoined, kOneWayFails };

    /// The nodes on the way that do not depend on it are lowered where they are. False when it cannot grow.
    bool growTo(size_t count) {
        size_t const before = mNodes.size();
        while (mNodes.size() < count && !mPending.empty()) {
            SourceNode const& node = *mPending.front();
            mPending.pop_front();
            bool const depends =
                std::ranges::any_of(namesRead(node), [&](std::string const& name) { return mDefined.contains(name); });
            if (mNodes.empty() || depends || !lowersAlone(node)) {
                mNodes.push_back(&node);
                std::ranges::copy_if(node.outputs, std::inserter(mDefined, mDefined.end()),
                                     [](std::string const& name) { return !name.empty(); });
            }
        }
        return mNodes.size() > before;
    }

    bool lowersAlone(SourceNode const& node) try {
        mScope.lowerNode(node);
        return true;
    } catch (Fork const&) {
        return false;
    }

    Names neededLater() const {
        std::set<std::string> read(mWanted.begin(), mWanted.end());
        for (SourceNode const* node : mPending) {
            std::ranges::move(namesRead(*node), std::inserter(read, read.end()));
        }
        Names needed;
        std::ranges::set_intersection(mDefined, read, std::back_inserter(needed));
        return needed;
    }

    Outcome tryBothWays() {
        Graph const graph = mScope.mGraph.named(mNodes[0]->name);
        Names const needed = neededLater();
        std::vector<Graph> const branches{graph.subgraph(), graph.subgraph()};
        Captures captures(branches);
        Operands results[2];
        for (size_t const index : {0, 1}) {
            try {
                Scope scope = nested(mScope, branches[index], captures, index);
                scope.mIsTrial = true;
                scope.mDecisions.emplace_back(mFork.question, index == 0);
                scope.lowerNodes({mNodes.begin(), mNodes.end()}, needed);
                std::ranges::transform(needed, std::back_inserter(results[index]),
                                       [&](std::string const& name) { return scope.operand(name); });
            } catch (Unjoined const&) {
                return Outcome::kUnjoined;
            } catch (Error const& error) {
                mKept = index != 0;
                mReason = text("they fail: ", error.what());
                return Outcome::kOneWayFails;
            }
        }
        if (!std::ranges::equal(results[0], results[1], canJoin)) {
            return Outcome::kUnjoined;
        }
        for (size_t const index : {0, 1}) {
            Values outputs;
            std::ranges::transform(results[index], std::back_inserter(outputs), &Operand::value);
            markOutputs(branches[index], outputs);
        }
        Values inputs{mFork.condition};
        inputs.insert(inputs.end(), captures.outer().begin(), captures.outer().end());
        define(graph, needed, results[0], results[1],
               graph.addNode(ops::If{&branches[0].raw(), &branches[1].raw()}, inputs));
        return Outcome::kJoined;
    }

    void define(Graph const& graph, Names const& needed, Operands const& first, Operands const& second, Node joint) {
        // What lies between the fork and the joint has no one rank, and so is absent.
        for (std::string const& name : mDefined) {
            mScope.define(name, {});
        }
        for (size_t index = 0; index < needed.size(); ++index) {
            Value const own = first[index].value;
            Operand const result{own.hasElements() && second[index].value.hasElements()
                                     ? ops::literal(graph, own.elements(), toInts(own.shape()), own.type())
                                     : joint.output(index)};
            mScope.import().name(graph, result, needed[index]);
            mScope.define(needed[index], result);
        }
    }

    Scope& mScope;
    Fork const& mFork;
    NodeQueue& mPending;
    Names const& mWanted;
    bool mKept;
    std::string mReason;
    std::vector<SourceNode const*> mNodes;
    std::set<std::string> mDefined;
};

std::optional<bool> Scope::answerTo(Fork::Question const& question) const {
    for (Scope const* scope = this; scope != nullptr; scope = scope->mParent) {
        auto const known = std::ranges::find(scope->mDecisions, question, &Decision::first);
        if (known != scope->mDecisions.end()) {
            return known->second;
        }
    }
    return std::nullopt;
}

void Scope::lowerNodes(NodeQueue pending, Names const& wanted) {
    while (!pending.empty()) {
        try {
            if (!lowerNode(*pending.front()) && !takesNodes()) {
                return;
            }
            pending.pop_front();
        } catch (Fork const& fork) {
            Region(*this, fork, pending, wanted).lower();
        }
    }
}

} // namespace kiln::parsers
