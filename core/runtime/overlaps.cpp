#include "core/runtime/overlaps.h"

#include <algorithm>

namespace kiln::core {
namespace {

bool lieAlike(TensorShape const& one, TensorShape const& other) {
    bool areAlike = one.rank == other.rank;
    for (int32_t axis = 0; areAlike && axis < one.rank; ++axis) {
        areAlike =
            one.dims[axis] == other.dims[axis] && (one.dims[axis] == 1 || one.strides[axis] == other.strides[axis]);
    }
    return areAlike;
}

} // namespace

void Overlaps::note(size_t binding, BindingInfo const& info, void const* address, size_t bytes) {
    Bound& bound = mBindings[binding];
    bound.info = &info;
    bound.address = address;
    // The values of a shape input have been read already.
    bound.bytes = info.isShapeInput ? 0 : bytes;
    bound.heir = nullptr;
    bound.isAside = false;
}

std::vector<bool> const& Overlaps::takeHandovers(Schedule const& schedule, DimValues& values) {
    mIsTaken.clear();
    for (Handover const& handover : schedule.handovers) {
        Bound& input = mBindings[handover.input];
        Bound const& output = mBindings[schedule.inputs.size() + handover.output];
        bool const isTaken = input.bytes > 0 && input.address == output.address &&
                             lieAlike(handover.from.shapeAt(values), handover.to.shapeAt(values));
        input.heir = isTaken ? &output : input.heir;
        mIsTaken.push_back(isTaken);
    }
    return mIsTaken;
}

bool Overlaps::isOverwritten(Bound const& input) const {
    auto const endsBefore = [&](Bound const* output) { return output->end() <= input.start(); };
    for (auto next = std::ranges::partition_point(mOutputs, endsBefore);
         next != mOutputs.end() && (*next)->start() < input.end(); ++next) {
        char const* const updated = (*next)->info->updatedInput;
        bool const isUpdate =
            updated != nullptr && std::strcmp(updated, input.info->name) == 0 && (*next)->address == input.address;
        if (!isUpdate && *next != input.heir) {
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
        if (Bound& input = mBindings[binding]; input.bytes > 0 && !input.isAside && isOverwritten(input)) {
            input.isAside = true;
            input.copy.reserve(input.bytes, workplace.target.memory(), workplace.retirement);
            Site(workplace.sites[Side::kDevice])
                .copy(input.copy.get(), input.address, input.bytes, Direction::kWithinDevice);
            workplace.storageOf(schedule).setAddress(schedule.inputs[binding], input.copy.get());
        }
    }
}

} // namespace kiln::core
