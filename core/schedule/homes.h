// Where the inputs of joins belong: each in its window of the outermost join, so that its producer can write it there,
// whoever else reads it. A join of neighbours that all lie at home is then a view.
#pragma once

#include "core/schedule/step_list.h"

namespace kiln::core {

/// Off in the plans that do not name it, whose choices hold for dense tensors.
constexpr char const* kSharesWindows = "share-windows";

class Homes {
public:
    Homes(Scheduling& scheduling, StepList& steps) : mScheduling(scheduling), mSteps(steps) {}

    /// Gives a join's inputs their homes, unless a later join has. So call it from the last node to the first.
    void settle(NodeImpl const& join);

    /// Whether a value that is to be written in this format can be written at home.
    bool admits(ValueInfo const* value, Format format) const;
    /// The window of a value that it admits, which the caller fills. The first such value decides the layout.
    Placement moveIn(ValueInfo const* value, Format format);
    /// Copies a value home that lies elsewhere, if that spares several joins a copy each.
    void bringHome(ValueInfo const* value);

    /// The join's output as a view, if its inputs lie side by side already.
    std::optional<Placement> viewOf(NodeImpl const& join);
    /// Room for a join's output: its home if that has memory, and else a buffer of its own in this format.
    Placement roomFor(ValueInfo const* output, Format format);
    /// Whether the value has been written to just this window.
    bool liesAt(ValueInfo const* value, Placement const& window) const;
    /// That of the whole, for a value that lies at home.
    std::optional<Layout> layoutAround(ValueInfo const* value) const {
        return isFilled(value) ? std::optional(mWholes.at(mHomes.at(value).whole).layout) : std::nullopt;
    }

private:
    struct Home {
        ValueInfo const* whole;
        Shape origin;
        bool isFilled = false;
    };

    Placement windowOf(ValueInfo const* value, Home const& home, Placement const& whole) const;
    bool isFilled(ValueInfo const* value) const { return mHomes.find(value) != nullptr && mHomes.at(value).isFilled; }

    Scheduling& mScheduling;
    StepList& mSteps;
    ValueMap<Home> mHomes;
    /// Of the outermost joins that have memory.
    ValueMap<Placement> mWholes;
};

} // namespace kiln::core
