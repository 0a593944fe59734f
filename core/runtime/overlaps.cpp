#include "core/runtime/overlaps.h"

#include <algorithm>

namespace kiln::core {

void Overlaps::note(size_t binding, BindingInfo const& info, void const* address, size_t bytes) {
    Bound& bound = mBindings[binding];
    bound.info = &info;
    bound.address = address;
    // The values of a shape input have been read already, and those of a late output have no place yet.
    bound.bytes = info.isShapeInput || info.dependsOnData ? 0 : bytes;
}

bool Overlaps::isOverwritten(Bound const& input) const {
    auto const endsBefore = [&](Bound const* output) { return output->end() <= input.start(); };
    for (auto next = std::ranges::partition_point(mOutputs, endsBefore);
         next != mOutputs.end() && (*next)->start() < input.end(); ++next) {
        char const* const updated = (*next)->info->updatedInput;
        if (updated == nullptr || std::strcmp(updated, input.info->name) != 0 || (*next)->address != input.address) {
            return true;
        }
    }
    return false;
}

void Overlaps::copyInputsAside(Schedule const& schedule, Workplace& workplace) {
    mOutputs.clear();
    for (size_t binding = schedule.inputs.size(); binding < mBindings.size(); ++binding) {
        if (mBindings[binding].bytes > 0) {
            mOutputs.push_back(&mBindings[binding]);
        }
    }
    std::ranges::sort(mOutputs, {}, &Bound::start);
    for (size_t binding = 0; binding < schedule.inputs.size(); ++binding) {
        if (Bound& input = mBindings[binding]; input.bytes > 0 && isOverwritten(input)) {
            input.copy.reserve(input.bytes, workplace.target.memory(), workplace.retirement);
            Site(workplace.sites[Side::kDevice])
                .copy(input.copy.get(), input.address, input.bytes, Direction::kWithinDevice);
            workplace.storageOf(schedule).setAddress(schedule.inputs[binding], input.copy.get());
        }
    }
}

} // namespace kiln::core
