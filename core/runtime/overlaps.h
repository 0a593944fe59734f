// Keeps a run right when the program gives an input and an output the same memory, as for a past and a present tensor.
#pragma once

#include "core/runtime/executor.h"

namespace kiln::core {

class Overlaps {
public:
    explicit Overlaps(size_t bindings) : mBindings(bindings) {}

    /// Before each run for each binding, and again once an output whose size depends on data has its place.
    void note(size_t binding, BindingInfo const& info, void const* address, size_t bytes);
    /// For each of the schedule's handovers, whether the input already lies where the output needs it.
    std::vector<bool> const& takeHandovers(Schedule const& schedule, DimValues& values);
    /// Kernels write outputs before they have read all of the inputs. So this queues a copy of each input that an
    /// output overlaps, other than by updating it or taking it over, and has the schedule read that.
    void copyInputsAside(Schedule const& schedule, Workplace& workplace);

private:
    struct Bound {
        BindingInfo const* info = nullptr;
        void const* address = nullptr;
        size_t bytes = 0;
        /// Of an input: the output that takes it over in this run, and whether it has been copied.
        Bound const* heir = nullptr;
        bool isAside = false;
        GrowingBlock copy;

        uintptr_t start() const { return reinterpret_cast<uintptr_t>(address); }
        uintptr_t end() const { return start() + bytes; }
    };

    bool isOverwritten(Bound const& input) const;

    std::vector<Bound> mBindings;
    /// Those of this run that have bytes, by address.
    std::vector<Bound const*> mOutputs;
    std::vector<bool> mIsTaken;
};

} // namespace kiln::core
