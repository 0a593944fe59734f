#include "core/schedule/step_list.h"

#include <algorithm>

namespace kiln::core {
namespace {

/// The share of the memory's peak that a conversion is taken to reach.
constexpr double kConversionEfficiency = 0.6;
/// Beside free axes, a larger workspace comes from bounds that no run reaches, so each run asks for what it needs.
constexpr uint64_t kMostPlannedWorkspace = uint64_t{64} << 20;

} // namespace

std::string Scheduling::uniqueName(std::string const& name) {
    size_t const uses = ++stepNames[name];
    return uses == 1 ? name : uniqueName(text(name, "#", uses));
}

bool Scheduling::isEarly(Span<Dim> dims) const {
    return std::ranges::all_of(dims, [this](Dim dim) {
        return std::ranges::all_of(symbolsOf(dim),
                                   [this](Atom const* symbol) { return earlySymbols.contains(symbol); });
    });
}

std::shared_ptr<TuningPoint const> Scheduling::pointAt(Ints const& values) const {
    if (values.empty()) {
        return nullptr;
    }
    auto const isWithin = [](Atom const* symbol, int64_t value) {
        return value >= symbol->range.min && value <= symbol->range.max;
    };
    if (!std::ranges::equal(inputSymbols, values, isWithin)) {
        fail("the plan is damaged: a tuning point lies outside its profile");
    }
    auto const point = std::make_shared<TuningPoint>();
    for (size_t index = 0; index < values.size(); ++index) {
        (*point)[inputSymbols[index]] = values[index];
    }
    return point;
}

Placement StepList::allocate(Placement placement, Buffer::Kind kind, size_t index) {
    placement.buffer = mSchedule.buffers.size();
    mSchedule.buffers.push_back({.kind = kind, .side = placement.side, .bytes = placement.capacity, .index = index});
    mWriters.push_back(nullptr);
    return placement;
}

Placement StepList::peek(ValueInfo const* value, Side side) const {
    auto const* const copies = mCopies.find(value);
    if (value->data == nullptr && copies != nullptr && copies->front().side == side) {
        return copies->front();
    }
    return Placement::dense(value, {mTarget.storageOf(*value, side), Layout::kLinear}, side);
}

Placement StepList::original(ValueInfo const* value) {
    if (value->data != nullptr) {
        return fetch(value, {mTarget.storageOf(*value, Side::kDevice), Layout::kLinear}, Side::kDevice, "");
    }
    return mCopies.at(value)[0];
}

Placement const* StepList::findCopy(ValueInfo const* value, Format format, Side side) const {
    if (auto const* const copies = mCopies.find(value)) {
        for (Placement const& copy : *copies) {
            // A tactic that takes a value as it lies was only shown one of the copies.
            bool const wasShown = &copy == copies->data() && value->data == nullptr;
            if (copy.side == side && copy.satisfies(format) &&
                (format.layout != Layout::kStrided || wasShown || copy.layout == Layout::kLinear)) {
                return &copy;
            }
        }
    }
    return nullptr;
}

Placement StepList::constant(ValueInfo const* value, Format format, Side side) {
    Placement const placement = allocate(Placement::dense(value, format, side), Buffer::Kind::kConstant);
    mSchedule.buffers.back().constant = &implOf(value);
    mSchedule.buffers.back().format = {placement.type, placement.layout};
    return mCopies[value].emplace_back(placement);
}

Placement StepList::fetch(ValueInfo const* value, Format format, Side side, std::string const& user) {
    if (format.layout == Layout::kPacked) {
        return Placement::dense(value, format, side);
    }
    if (Placement const* const copy = findCopy(value, format, side)) {
        return copy->labelled(format);
    }
    if (value->data != nullptr && !Task::isBlocked(format.layout)) {
        return constant(value, format, side);
    }
    Placement source = value->data != nullptr ? constant(value, {format.type, Layout::kLinear}, side) : original(value);
    if (source.side != side) {
        // The device converts, on whichever end it is.
        Format const moved{side == Side::kHost ? format.type : source.type, Layout::kLinear};
        Placement const* const copy = findCopy(value, moved, side);
        source = copy != nullptr ? *copy : transfer(fetch(value, moved, source.side, user), side, user);
        if (source.satisfies(format)) {
            return source.labelled(format);
        }
    }
    Placement const converted = allocate(Placement::dense(value, format, side));
    convert(source, converted, text(user, " needs ", converted.layout, " ", converted.type));
    return mCopies[value].emplace_back(converted);
}

double StepList::microsecondsToConvert(ValueInfo const* value) const {
    double const bytes =
        2.0 * static_cast<double>(optimumOf(peek(value, Side::kDevice).elementBytes() * volume(value->shape)));
    return mTarget.traits().launchMicroseconds + bytes / (mTarget.traits().bytesPerMicrosecond * kConversionEfficiency);
}

double StepList::microsecondsToFetch(ValueInfo const* value, Format format, Side side) const {
    bool const isFree = value->data != nullptr ? !Task::isBlocked(format.layout) : !has(value);
    return isFree || findCopy(value, format, side) != nullptr ? 0 : microsecondsToConvert(value);
}

Operation StepList::conversion(Placement const& from, Placement const& to, std::string const& what) {
    auto node =
        std::make_shared<ConversionNode>(mScheduling.uniqueName(text(from.value->name, " to ", what)), from.value);
    return {node->info.name, &node->info, from.side == to.side ? to.side : Side::kDevice, {from}, {to}, node};
}

Placement StepList::transfer(Placement const& from, Side side, std::string const& user) {
    Placement const to = allocate(Placement::dense(from.value, {from.type, Layout::kLinear}, side));
    char const* const where = side == Side::kHost ? "host" : "device";
    Operation operation = conversion(from, to, where);
    RatedOffer offer = mTarget.offersOf(mTarget.transferTo(side), operation).at(0);
    add(std::move(operation), std::move(offer)).reason = text(user, " is on the ", where);
    return mCopies[from.value].emplace_back(to);
}

void StepList::convert(Placement const& from, Placement const& to, std::string const& reason) {
    Operation operation = conversion(from, to, text(to.layout, " ", to.type));
    VOp const& op = convertOp(*mSchedule.graph);
    std::optional<RatedOffer> offer = recall(operation, op);
    if (!offer) {
        Offerer const offerer = [&] { return offersFor(operation, op, to.side == mTarget.hostSide()); };
        std::vector<RatedOffer> offers = offerer();
        if (offers.empty()) {
            fail("no tactic of the back end '", mTarget.backend(), "' converts tensor '", from.value->name, "' from ",
                 from.layout, " ", from.type, " to ", to.layout, " ", to.type);
        }
        offer = mScheduling.chooser.choose(operation, std::move(offers), offerer);
    }
    add(std::move(operation), std::move(*offer)).reason = reason;
}

std::vector<RatedOffer> StepList::offersFor(Operation const& operation, VOp const& op, bool mayUseReference) {
    std::vector<RatedOffer> offers;
    if (!mTarget.isReference() || !op.hasReference()) {
        for (VTactic const* tactic : mTarget.tacticsFor(op.name(), operation.side)) {
            std::ranges::move(mTarget.offersOf(*tactic, operation), std::back_inserter(offers));
        }
    }
    if (offers.empty() && (mayUseReference || mTarget.isReference()) && op.hasReference()) {
        return mTarget.offersOf(*mTarget.referenceFor(op), operation);
    }
    return offers;
}

std::optional<RatedOffer> StepList::offerStored(Operation const& operation, VOp const& op, Choice const& choice) {
    std::vector<VTactic const*> tactics = mTarget.tacticsFor(op.name(), operation.side);
    if (operation.side == mTarget.hostSide() && op.hasReference()) {
        tactics.push_back(mTarget.referenceFor(op));
    }
    auto const tactic = std::ranges::find(tactics, choice.tactic, &VTactic::name);
    if (tactic == tactics.end()) {
        return std::nullopt;
    }
    std::shared_ptr<TuningPoint const> const point = mScheduling.pointAt(choice.point);
    AtPoint const scope(point.get());
    for (RatedOffer& offer : mTarget.offersOf(**tactic, operation, choice.variant.c_str())) {
        if (offer.proposal.variant == choice.variant) {
            offer.point = point;
            offer.mostElements = choice.mostElements;
            return std::move(offer);
        }
    }
    return std::nullopt;
}

std::optional<RatedOffer> StepList::recall(Operation const& operation, VOp const& op) {
    Choice const* const choice = mScheduling.chooser.recall(operation.name);
    std::optional<RatedOffer> main = choice != nullptr ? offerStored(operation, op, *choice) : std::nullopt;
    if (!main) {
        return std::nullopt;
    }
    std::vector<RatedOffer> parts;
    for (Choice const& stored : choice->parts) {
        std::optional<RatedOffer> part = offerStored(operation, op, stored);
        if (!part || !areKin(*main, *part)) {
            return std::nullopt;
        }
        parts.push_back(std::move(*part));
    }
    main->setParts(std::move(parts));
    return main;
}

Step& StepList::add(Operation operation, RatedOffer offer) {
    Step& step = mSchedule.steps.emplace_back();
    static_cast<Operation&>(step) = std::move(operation);
    step.offer = std::move(offer);
    std::ranges::copy_if(step.usedSymbols(), std::back_inserter(step.symbols), [&](Atom const* symbol) {
        return std::ranges::count(step.node->symbols, symbol, asSymbol) == 0;
    });
    std::ranges::copy_if(step.symbols, std::back_inserter(step.lateSymbols),
                         [&](Atom const* symbol) { return !mScheduling.earlySymbols.contains(symbol); });
    step.size = step.offer.parts.empty() ? 0 : step.elements();
    uint64_t& workspaceBytes = step.offer.proposal.workspaceBytes;
    if (mScheduling.hasFreeAxes && !step.symbols.empty() && workspaceBytes > kMostPlannedWorkspace) {
        workspaceBytes = 0;
    }
    if (workspaceBytes > 0) {
        step.workspace = allocate({.side = step.side, .capacity = static_cast<int64_t>(workspaceBytes)}).buffer;
    }
    if (step.outputs[0].fillsBuffer()) {
        mWriters[step.outputs[0].buffer] = &step;
    }
    return step;
}

} // namespace kiln::core
