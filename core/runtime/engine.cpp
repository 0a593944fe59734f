#include "core/runtime/engine.h"

#include "core/graph/checks.h"
#include "core/runtime/constants.h"
#include "core/runtime/context.h"
#include "core/runtime/describe.h"
#include "core/runtime/sites.h"
#include "core/schedule/kernels.h"
#include "core/schedule/scheduler.h"
#include "core/schedule/states.h"

#include <algorithm>

namespace kiln::core {
namespace {

void addBinding(char const* name, ValueInfo const* value, bool isInput, Schedule const& schedule,
                std::deque<Binding>& bindings) {
    Binding& binding = bindings.emplace_back(Binding{.value = value});
    bool const isShapeInput = isInput && value->hasElements;
    bool dependsOnData = false;
    for (Dim const dim : value->shape) {
        binding.shape.push_back(dim.isConstant() ? dim.value : -1);
        Span<Atom const*> const symbols = symbolsOf(dim);
        dependsOnData = dependsOnData || std::ranges::find_first_of(symbols, schedule.ownSymbols) != symbols.end();
    }
    for (Dim const dim : isShapeInput ? value->elements : value->shape) {
        binding.range.min.push_back(isShapeInput ? rangeOf(dim).min : std::max<int64_t>(rangeOf(dim).min, 0));
        binding.range.opt.push_back(optimumOf(dim));
        binding.range.max.push_back(rangeOf(dim).max);
    }
    binding.info = {sizeof(BindingInfo), name,          value->type,       isInput,           isShapeInput,
                    dependsOnData,       binding.shape, binding.range.min, binding.range.opt, binding.range.max};
    if (ValueInfo const* const updated = inputUpdatedBy(*value)) {
        binding.info.updatedInput = updated->name;
    }
}

std::deque<Binding> bindingsOf(Schedule const& schedule) {
    std::deque<Binding> bindings;
    for (ValueInfo const* input : schedule.graph->inputs()) {
        addBinding(input->name, input, true, schedule, bindings);
    }
    for (GraphOutput const& output : schedule.graph->outputs()) {
        addBinding(output.name, output.value, false, schedule, bindings);
    }
    return bindings;
}

std::unique_ptr<Schedule> scheduleAgain(Plan const& plan, PlanProfile const& profile, Target& target) {
    bool const isSameDevice = plan.backend == target.backend() && plan.device == target.traits().identity;
    applyFaultSetting(*profile.graph, target.environment());
    Choices const none;
    RecallingChooser chooser(isSameDevice ? profile.choices : none);
    std::unique_ptr<Schedule> schedule = scheduleGraph(*profile.graph, profile.hasFreeAxes, target, chooser);
    if (!isSameDevice || !chooser.chosenAgain.empty()) {
        target.environment().say(
            Severity::kWarning,
            isSameDevice ? text("the plan's tactic for '", chooser.chosenAgain[0], "' is gone")
                         : text("the plan was built for ", plan.device, ", and this is ", target.traits().identity),
            ": tactics were chosen again by estimate, and building again may give a faster engine");
        reportHostSteps(*schedule, target);
    }
    return schedule;
}

void loadKernels(Step const& step, Sites& sites) {
    for (size_t index = 0; index < step.kernels.size(); ++index) {
        RatedOffer const& part = step.parts()[index];
        AtPoint const scope(part.point.get());
        try {
            Checked checked;
            checked(step.kernels[index]->load(sites[step.side], checked));
        } catch (Error const& error) {
            fail("step '", step.name, "' (", part.tactic->name(), ") failed to load: ", error.what());
        }
    }
}

class EngineImpl final : public Implements<VEngine> {
public:
    explicit EngineImpl(std::shared_ptr<LoadedPlan const> loaded) : mLoaded(std::move(loaded)) {}

    size_t profileCount() const noexcept override { return mLoaded->variants.size(); }
    size_t bindingCount() const noexcept override { return mLoaded->variants[0].bindings.size(); }
    BindingInfo const* binding(size_t index, size_t profile) const noexcept override {
        return index < bindingCount() && profile < profileCount() ? &mLoaded->variants[profile].bindings[index].info
                                                                  : nullptr;
    }
    size_t memoryBytes() const noexcept override { return mLoaded->memoryBytes; }
    char const* backend() const noexcept override { return mLoaded->target->backend().c_str(); }
    VDevice* device() const noexcept override { return &mLoaded->target->device(); }
    Span<char> plan() const noexcept override { return mLoaded->file.view(); }
    Span<char> notes() const noexcept override { return mLoaded->plan.notes; }
    void describe(VByteSink& json) const noexcept override { describeEngine(*mLoaded, json); }
    VContext* createContext(bool withMemory, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return makeContext(mLoaded, withMemory).release(); });
    }

private:
    std::shared_ptr<LoadedPlan const> mLoaded;
};

void refuseMadeUpRanges(Settings const& ofPlan, EnvironmentImpl const& environment) {
    if (ofPlan.contains(kMadeUpSetting) && !environment.flag("allow-made-up-ranges")) {
        fail("the plan's 8-bit ranges were made up for timing, so its results mean nothing; build it with calibration "
             "(trtexec's --calib), or set allow-made-up-ranges = true");
    }
}

} // namespace

LoadedPlan::LoadedPlan(std::shared_ptr<Platform> const& platform, LoadRequest const& request)
    : file(request.path != nullptr ? copyFile(request.path, kPlanFile) : copyBytes(request.bytes)),
      plan(readPlan(file, platform)),
      target(std::make_unique<Target>(platform,
                                      platform->environment().with(settingsOf(request.settings)).with(plan.settings),
                                      request.memory, plan.backend)),
      code(std::move(plan.code)) {
    refuseMadeUpRanges(plan.settings, target->environment());
    std::vector<Schedule*> schedules;
    for (PlanProfile const& profile : plan.profiles) {
        Variant& variant = variants.emplace_back(Variant{scheduleAgain(plan, profile, *target), {}});
        variant.bindings = bindingsOf(*variant.schedule);
        if (variant.bindings.size() != variants[0].bindings.size()) {
            fail("the plan is damaged: its profiles differ in their inputs or outputs");
        }
        createKernels(*variant.schedule, *target, code);
        memoryBytes = std::max(memoryBytes, variant.schedule->arenaBytes[0]);
        usesHost = usesHost || std::ranges::count(variant.schedule->allSteps(), Side::kHost, &Step::side) > 0;
        std::ranges::copy(variant.schedule->withBodies(), std::back_inserter(schedules));
    }
    // Without the hardware an engine can still be inspected.
    if (target->traits().canRun) {
        Sites sites(*target, target->memory(), usesHost);
        constants = loadConstants(schedules, *target, sites[Side::kDevice]);
        for (Schedule const* schedule : schedules) {
            std::ranges::for_each(schedule->steps, [&](Step const& step) { loadKernels(step, sites); });
        }
        sites[Side::kDevice].synchronize();
    }
    // Most weights have been packed or uploaded by now.
    releasePages(file);
}

Owned<VEngine> loadEngine(std::shared_ptr<Platform> const& platform, LoadRequest const& request) {
    return Owned<VEngine>(new EngineImpl(std::make_shared<LoadedPlan>(platform, request)));
}

} // namespace kiln::core
