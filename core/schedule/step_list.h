// A schedule in the making: where each value lies so far, and the steps and conversions that put it there.
#pragma once

#include "core/schedule/chooser.h"

namespace kiln::core {

/// What the schedules of a graph and its subgraphs share while they are made.
struct Scheduling {
    Target& target;
    Chooser& chooser;
    bool hasFreeAxes;
    /// The symbols that the input shapes tell, in order and as a set.
    Factors inputSymbols;
    std::unordered_set<Atom const*> earlySymbols{inputSymbols.begin(), inputSymbols.end()};
    std::unordered_map<std::string, size_t> stepNames;

    std::string uniqueName(std::string const& name);
    bool isEarly(Span<Dim> dims) const;
    /// From a Choice's values; null for none.
    std::shared_ptr<TuningPoint const> pointAt(Ints const& values) const;
};

class StepList {
public:
    StepList(Scheduling& scheduling, Schedule& schedule)
        : mScheduling(scheduling), mTarget(scheduling.target), mSchedule(schedule) {}

    /// Gives the placement a new buffer.
    Placement allocate(Placement placement, Buffer::Kind kind = Buffer::Kind::kTemporary, size_t index = 0);
    /// Says where a value first lies.
    void put(Placement const& placement) { mCopies[placement.value] = {placement}; }
    void forget(ValueInfo const* value) { mCopies.erase(value); }
    bool has(ValueInfo const* value) const { return mCopies.find(value) != nullptr; }

    /// As a tactic on `side` is told that the value lies. It may have no buffer yet.
    Placement peek(ValueInfo const* value, Side side) const;
    /// Where the value first lies.
    Placement original(ValueInfo const* value);
    /// The value in a format, converted and moved if no copy of it is. `user` is for the reason.
    Placement fetch(ValueInfo const* value, Format format, Side side, std::string const& user);
    /// What fetch() would cost; nothing for a value that is yet to be made.
    double microsecondsToFetch(ValueInfo const* value, Format format, Side side) const;
    double microsecondsToConvert(ValueInfo const* value) const;

    /// Adds a step that copies between placements on one side.
    void convert(Placement const& from, Placement const& to, std::string const& reason);

    /// The offers of the side's tactics; on the host, failing those, the reference's.
    std::vector<RatedOffer> offersFor(Operation const& operation, VOp const& op, bool mayUseReference);
    std::optional<RatedOffer> recall(Operation const& operation, VOp const& op);
    /// `operation` has its final placements.
    Step& add(Operation operation, RatedOffer offer);
    /// The step that wrote a whole buffer, or null.
    Step* writerOf(size_t buffer) const { return mWriters[buffer]; }

private:
    std::optional<RatedOffer> offerStored(Operation const& operation, VOp const& op, Choice const& choice);
    Placement const* findCopy(ValueInfo const* value, Format format, Side side) const;
    Placement constant(ValueInfo const* value, Format format, Side side);
    Placement transfer(Placement const& from, Side side, std::string const& user);
    Operation conversion(Placement const& from, Placement const& to, std::string const& what);

    Scheduling& mScheduling;
    Target& mTarget;
    Schedule& mSchedule;
    ValueMap<std::vector<Placement>> mCopies;
    /// By buffer.
    std::vector<Step*> mWriters;
};

} // namespace kiln::core
