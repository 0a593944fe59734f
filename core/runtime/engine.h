// A loaded plan, behind VEngine.
#pragma once

#include "core/plan/code_store.h"
#include "core/plan/plan.h"
#include "core/runtime/fault_watch.h"
#include "core/schedule/target.h"

namespace kiln::core {

struct Binding {
    BindingInfo info{};
    ValueInfo const* value = nullptr;
    Ints shape;
    ShapeRange range;
};

/// Immutable once made. An engine and its contexts share it.
struct LoadedPlan {
    struct Variant {
        std::unique_ptr<Schedule> schedule;
        std::deque<Binding> bindings;
    };

    LoadedPlan(std::shared_ptr<Platform> const& platform, LoadRequest const& request);

    Bytes file;
    Plan plan;
    /// Mutable only so as to open the host's device, which loading has done if any step needs it.
    std::unique_ptr<Target> target;
    CodeStore code;
    std::vector<std::shared_ptr<void const>> constants;
    /// One for each profile.
    std::vector<Variant> variants;
    size_t memoryBytes = 0;
    bool usesHost = false;
    mutable GivenWarnings warnings;
};

Owned<VEngine> loadEngine(std::shared_ptr<Platform> const& platform, LoadRequest const& request);

} // namespace kiln::core
