#include "core/schedule/scheduler.h"

#include "core/graph/cancellation.h"
#include "core/schedule/arena.h"
#include "core/schedule/expansion.h"
#include "core/schedule/handovers.h"
#include "core/schedule/joining.h"
#include "core/schedule/ladder.h"
#include "core/schedule/states.h"

namespace kiln::core {
namespace {

constexpr int kMaxExpansionDepth = 8;
/// How many of a value's users have a say in its format.
constexpr size_t kUsersAsked = 3;

using Symbols = std::unordered_set<Atom const*>;

Format ownFormat(ValueInfo const* value) { return {value->type, Layout::kLinear}; }

class Scheduler {
public:
    Scheduler(GraphImpl& graph, Scheduling& scheduling, Symbols& inScope)
        : mGraph(graph), mScheduling(scheduling), mTarget(scheduling.target), mInScope(inScope),
          mSteps(scheduling, *mSchedule), mHomes(scheduling, mSteps) {}

    std::unique_ptr<Schedule> run() {
        mSchedule->graph = &mGraph;
        std::ranges::for_each(mGraph.inputs(), [this](ValueInfo const* input) { addInput(input); });
        std::vector<NodeImpl*> const order = mGraph.runningOrder();
        std::for_each(order.rbegin(), order.rend(), [this](NodeImpl const* node) { passStorageBack(*node); });
        if (!mTarget.isReference()) {
            std::for_each(order.rbegin(), order.rend(), [this](NodeImpl const* node) { mHomes.settle(*node); });
        }
        for (NodeImpl const* node : order) {
            throwIfCancelled();
            addNode(*node, node->name, 0);
            std::ranges::for_each(node->outputs, [this](ValueInfo const* output) { mHomes.bringHome(output); });
        }
        std::ranges::for_each(mGraph.outputs(), [this](GraphOutput const& output) { addOutput(output); });
        std::ranges::for_each(mSchedule->steps, [this](Step const& step) { checkSymbols(step); });
        std::ranges::for_each(mSchedule->ownSymbols, [this](Atom const* symbol) { mInScope.erase(symbol); });
        if (!mTarget.isReference()) {
            checkStates(*mSchedule);
        }
        if (!mTarget.isReference() && !mGraph.isSubgraph()) {
            findHandovers(*mSchedule, mSteps, order);
        }
        planArenas(*mSchedule, mScheduling);
        return std::move(mSchedule);
    }

private:
    void declare(Span<Dim> dims) {
        for (Dim const dim : dims) {
            if (Atom const* const symbol = asSymbol(dim); symbol != nullptr && mInScope.insert(symbol).second) {
                mSchedule->ownSymbols.push_back(symbol);
            }
        }
    }

    void checkSymbols(Step const& step) const {
        for (Atom const* symbol : step.lateSymbols) {
            if (!mInScope.contains(symbol)) {
                fail(labelOf(*step.node), " uses the size '", symbol->name, "', which no input or node gives");
            }
        }
    }

    /// A view or a join computes nothing, so its output only keeps its full precision if its inputs do.
    void passStorageBack(NodeImpl const& node) {
        ValueInfo const& output = *node.outputs[0];
        if (output.hasStorage && output.storage == output.type && (isView(node) || isJoin(node))) {
            for (ValueInfo const* input : node.inputs) {
                mGraph.setStorage(input, input->hasStorage ? input->storage : input->type);
            }
        }
    }

    void addInput(ValueInfo const* input) {
        declare(input->shape);
        Side const side = input->hasElements ? mTarget.hostSide() : Side::kDevice;
        Placement const placement = mSteps.allocate(Placement::dense(input, ownFormat(input), side),
                                                    Buffer::Kind::kInput, mSchedule->inputs.size());
        mSchedule->inputs.push_back(placement.buffer);
        if (input->data == nullptr) {
            mSteps.put(placement);
        }
    }

    void addOutput(GraphOutput const& output) {
        ValueInfo const* const value = output.value;
        size_t const index = mSchedule->outputs.size();
        Type const type = value->data != nullptr ? value->type : mSteps.peek(value, Side::kDevice).type;
        Placement result = mSteps.fetch(value, {type, Layout::kStrided}, Side::kDevice, "an output");
        Buffer& buffer = mSchedule->buffers[result.buffer];
        // The program's allocator is asked for a late output just before the one step that writes it.
        if (buffer.kind == Buffer::Kind::kTemporary && result.fillsBuffer() && result.satisfies(ownFormat(value)) &&
            mScheduling.isEarly(value->shape)) {
            buffer.kind = Buffer::Kind::kOutput;
            buffer.index = index;
        } else {
            Placement const from =
                std::exchange(result, mSteps.allocate(Placement::dense(value, ownFormat(value), Side::kDevice),
                                                      Buffer::Kind::kOutput, index));
            mSteps.convert(from, result, text("it is the output '", output.name, "'"));
        }
        mSchedule->outputs.push_back(result.buffer);
    }

    void addNode(NodeImpl const& node, std::string const& wantedName, int depth) {
        if (node.symbols.empty() &&
            std::ranges::all_of(node.outputs, [](ValueInfo const* output) { return output->data != nullptr; })) {
            return;
        }
        if (!mTarget.isReference() && (addView(node) || scheduleJoin(node, mScheduling, *mSchedule, mSteps, mHomes))) {
            return;
        }
        std::string const name = mScheduling.uniqueName(wantedName);
        if (!addStep(node, name, Side::kDevice, false) && !addExpansion(node, name, depth) &&
            !addStep(node, name, mTarget.hostSide(), true)) {
            fail("no tactic runs ", labelOf(node), " on the back end '", mTarget.backend(), "' or on the host");
        }
        declare(node.symbols);
    }

    std::optional<Placement> viewOf(NodeImpl const& node, Placement const& source) const {
        Window window{};
        if (Task::isBlocked(source.layout) || !node.definition->view(node, source.strides, window)) {
            return std::nullopt;
        }
        return source.window(node.outputs[0], {window.strides, kMaxRank}, window.offset, mTarget.traits().alignment);
    }

    bool isView(NodeImpl const& node) const {
        return !node.inputs.empty() &&
               viewOf(node, Placement::dense(node.inputs[0], ownFormat(node.inputs[0]), Side::kDevice));
    }

    bool addView(NodeImpl const& node) {
        if (!isView(node)) {
            return false;
        }
        ValueInfo const* const input = node.inputs[0];
        Placement const source = mSteps.original(input);
        std::optional<Placement> view = viewOf(node, source);
        // A constant is kept in the reduced type unless it, or the view of it, must not be.
        bool const followsView = input->data != nullptr && !input->hasStorage;
        Type const type = followsView ? mTarget.storageOf(*node.outputs[0], source.side) : source.type;
        if (!view || type != source.type) {
            view = viewOf(node, mSteps.fetch(input, {type, Layout::kLinear}, source.side, labelOf(node)));
        }
        mSteps.put(*view);
        return true;
    }

    Operation operationFor(NodeImpl const& node, std::string const& name, Side side) const {
        Operation operation{name, &node, side};
        // A subgraph takes and gives tensors of their own types.
        bool const keepsTypes = !node.subgraphs.empty();
        for (ValueInfo const* input : node.inputs) {
            operation.inputs.push_back(keepsTypes ? Placement::dense(input, ownFormat(input), side)
                                                  : mSteps.peek(input, side));
        }
        for (ValueInfo const* output : node.outputs) {
            Type const type = keepsTypes ? output->type : mTarget.storageOf(*output, side);
            operation.outputs.push_back(Placement::dense(output, {type, Layout::kLinear}, side));
        }
        return operation;
    }

    double microsecondsToFetch(Operation const& operation, Proposal const& proposal) const {
        double total = 0;
        for (size_t index = 0; index < proposal.inputs.size(); ++index) {
            total += mSteps.microsecondsToFetch(operation.inputs[index].value, proposal.inputs[index], operation.side);
        }
        return total;
    }

    /// What the users of a value would take, by estimate, if it lay so.
    double microsecondsToUse(Placement const& lying) {
        ValueInfo const* const value = lying.value;
        double const conversion = mSteps.microsecondsToConvert(value);
        double total = value->isOutput && !lying.satisfies(ownFormat(value)) ? conversion : 0;
        mSteps.put(lying);
        for (size_t index = 0; index < std::min(value->users.size(), kUsersAsked); ++index) {
            NodeImpl const& user = implOf(value->users[index]);
            if (isView(user)) {
                total += viewOf(user, lying) ? 0 : conversion;
                continue;
            }
            Operation const operation = operationFor(user, user.name, Side::kDevice);
            std::optional<double> best;
            for (RatedOffer const& offer : mSteps.offersFor(operation, *user.definition, false)) {
                double const cost = offer.proposal.microseconds + microsecondsToFetch(operation, offer.proposal);
                best = std::min(best.value_or(cost), cost);
            }
            total += best.value_or(Task::isBlocked(lying.layout) ? conversion : 0);
        }
        mSteps.forget(value);
        return total;
    }

    void addConversionCosts(Operation const& operation, std::vector<RatedOffer>& offers) {
        std::map<std::pair<Type, Layout>, double> later;
        for (RatedOffer const& offer : offers) {
            later[{offer.proposal.outputs[0].type, offer.proposal.outputs[0].layout}] = 0;
        }
        for (auto& [format, cost] : later) {
            if (later.size() > 1 && operation.side == Side::kDevice) {
                cost = microsecondsToUse(
                    Placement::dense(operation.outputs[0].value, {format.first, format.second}, operation.side));
            }
        }
        for (RatedOffer& offer : offers) {
            bool const missesHome = !offer.proposal.allowsPitch && !mTarget.traits().isHost &&
                                    mHomes.admits(operation.outputs[0].value, offer.proposal.outputs[0]);
            offer.extraMicroseconds = microsecondsToFetch(operation, offer.proposal) +
                                      (missesHome ? mSteps.microsecondsToConvert(operation.outputs[0].value) : 0) +
                                      later.at({offer.proposal.outputs[0].type, offer.proposal.outputs[0].layout});
        }
    }

    bool addStep(NodeImpl const& node, std::string const& name, Side side, bool mayUseReference) {
        Operation operation = operationFor(node, name, side);
        std::optional<RatedOffer> offer = mSteps.recall(operation, *node.definition);
        if (!offer) {
            Offerer const offerer = [&] {
                std::vector<RatedOffer> offers = mSteps.offersFor(operation, *node.definition, mayUseReference);
                addConversionCosts(operation, offers);
                return offers;
            };
            std::vector<RatedOffer> offers = offerer();
            if (offers.empty()) {
                return false;
            }
            offer = mScheduling.chooser.choose(operation, std::move(offers), offerer);
        }
        operation = asOffered(std::move(operation), offer->proposal);
        for (Placement& input : operation.inputs) {
            input = mSteps.fetch(input.value, {input.type, input.layout}, side, labelOf(node));
        }
        for (Placement& output : operation.outputs) {
            Format const format{output.type, output.layout};
            bool const goesHome = &output == operation.outputs.data() && side == Side::kDevice &&
                                  offer->proposal.allowsPitch && mHomes.admits(output.value, format);
            output = goesHome ? mHomes.moveIn(output.value, format) : mSteps.allocate(output);
            if (output.value->data == nullptr) {
                mSteps.put(output);
            }
            // To its writer, a window has the layout that was offered.
            output.layout = format.layout;
        }
        Step& step = mSteps.add(std::move(operation), std::move(*offer));
        for (GraphImpl* subgraph : node.subgraphs) {
            step.bodies.push_back(Scheduler(*subgraph, mScheduling, mInScope).run());
        }
        if (mTarget.environment().flag("emulate-16-bit")) {
            roundAsStored(node, side);
        }
        return true;
    }

    /// A tactic may give more bits than were asked for, as the CPU's always do.
    void roundAsStored(NodeImpl const& node, Side side) {
        for (ValueInfo const* output : node.outputs) {
            if (Type const stored = mTarget.storageOf(*output, side);
                output->data == nullptr && stored != output->type) {
                mSteps.put(mSteps.fetch(output, {stored, Layout::kLinear}, side, "emulate-16-bit"));
            }
        }
    }

    std::optional<Expansion> usefulExpansion(NodeImpl const& node, int depth) {
        std::optional<Expansion> expansion = depth < kMaxExpansionDepth ? expand(node, mTarget) : std::nullopt;
        auto const staysOnDevice = [&](NodeImpl const* part) {
            return isView(*part) || isJoin(*part) ||
                   !mSteps.offersFor(operationFor(*part, part->name, Side::kDevice), *part->definition, false)
                        .empty() ||
                   usefulExpansion(*part, depth + 1);
        };
        // Parts that go back and forth between the sides are slower than the whole on the host.
        bool const hasHostToGoTo = mTarget.hostSide() == Side::kHost && node.definition->hasReference();
        return expansion && hasHostToGoTo && !std::ranges::all_of(expansion->parts, staysOnDevice) ? std::nullopt
                                                                                                   : expansion;
    }

    bool addExpansion(NodeImpl const& node, std::string const& name, int depth) {
        std::optional<Expansion> const expansion = usefulExpansion(node, depth);
        for (size_t index = 0; expansion && index < expansion->parts.size(); ++index) {
            addNode(*expansion->parts[index], text(name, "/", index + 1), depth + 1);
        }
        for (size_t index = 0; expansion && index < node.outputs.size(); ++index) {
            Placement placement = mSteps.original(expansion->results[index]);
            placement.value = node.outputs[index];
            mSteps.put(placement);
        }
        return expansion.has_value();
    }

    GraphImpl& mGraph;
    Scheduling& mScheduling;
    Target& mTarget;
    /// Shared with the enclosing graphs, so it gives back the symbols that it adds.
    Symbols& mInScope;
    std::unique_ptr<Schedule> mSchedule = std::make_unique<Schedule>();
    StepList mSteps;
    Homes mHomes;
};

} // namespace

std::unique_ptr<Schedule> scheduleGraph(GraphImpl& graph, bool hasFreeAxes, Target& target, Chooser& chooser) {
    Scheduling scheduling{target, chooser, hasFreeAxes, inputSymbolsOf(graph)};
    scheduling.stepNames.reserve(graph.nodeCount());
    Symbols inScope = scheduling.earlySymbols;
    return Scheduler(graph, scheduling, inScope).run();
}

} // namespace kiln::core
