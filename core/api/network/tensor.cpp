#include "core/api/network/network.h"
#include "core/api/network/roles.h"

#include <algorithm>
#include <cmath>

namespace kiln::api {

Ints inputLengths(Dims const& dims, bool hasImplicitBatch) {
    Ints lengths = lengthsOf(dims);
    if (std::ranges::any_of(lengths, [&](int64_t length) { return length < (hasImplicitBatch ? 0 : -1); })) {
        fail("the dimensions ", lengths, " have a negative length; only -1 is allowed, and needs kEXPLICIT_BATCH");
    }
    return lengths;
}

TensorImpl::TensorImpl(NetworkImpl& owner, LayerImpl* layer, std::string tensorName)
    : network(owner), producer(layer), name(std::move(tensorName)) {
    mImpl = this;
}

void TensorImpl::requireInput() const {
    if (producer != nullptr) {
        fail("tensor '", name, "' is no input of the network");
    }
}

void TensorImpl::setName(char const* newName) noexcept {
    network.errors().succeeds([&] { name = required(newName, "the name"); });
}

bool TensorImpl::isNetworkInput() const noexcept { return std::ranges::count(network.inputs, this) > 0; }

bool TensorImpl::isShapeTensor() const noexcept {
    return network.errors().valueOr(false, [&] { return Roles(network).isShape(*this); });
}

bool TensorImpl::isExecutionTensor() const noexcept {
    return network.errors().valueOr(false, [&] { return Roles(network).isData(*this); });
}

Dims TensorImpl::getDimensions() const noexcept {
    return network.errors().valueOr(kNoDims, [&] {
        if (producer == nullptr) {
            return toDims(lengths);
        }
        Ints const all = knownLengths(network.preview(*this).value.shape());
        size_t const hidden = std::min<size_t>(network.batchAxes(), all.size());
        return toDims({all.data() + hidden, all.size() - hidden});
    });
}

void TensorImpl::setDimensions(Dims dims) noexcept {
    network.errors().succeeds([&] {
        requireInput();
        lengths = inputLengths(dims, network.hasImplicitBatchDimension());
        network.forgetPreview();
    });
}

void TensorImpl::setDimensionName(int32_t axis, char const* newName) noexcept {
    network.errors().succeeds([&] {
        requireInput();
        size_t const index = checkedIndex(axis, lengths.size(), "axis");
        if (newName == nullptr) {
            dimensionNames.erase(index);
        } else {
            dimensionNames[index] = newName;
        }
        network.forgetPreview();
    });
}

char const* TensorImpl::getDimensionName(int32_t axis) const noexcept {
    auto const found = dimensionNames.find(static_cast<size_t>(axis));
    return found != dimensionNames.end() ? found->second.c_str() : nullptr;
}

void TensorImpl::setType(DataType newType) noexcept {
    network.errors().succeeds([&] {
        type = heldType(newType);
        coding = codingOf(newType);
        network.noteNewType(*this);
    });
}

DataType TensorImpl::getType() const noexcept {
    return network.errors().valueOr(DataType::kFLOAT, [&] {
        Lowered const shown = type ? Lowered{{}, *type, coding} : network.preview(*this);
        return toDataType(shown.type, shown.coding);
    });
}

void TensorImpl::setAllowedFormats(TensorFormats allowed) noexcept {
    // Programs pass all ones for "any format".
    formats = allowed & ((1U << EnumMax<TensorFormat>()) - 1);
}

void TensorImpl::setLocation(TensorLocation location) noexcept {
    network.errors().succeeds([&] {
        if (checkedEnum(location, "location") == TensorLocation::kHOST) {
            requireInput();
        }
        isOnHost = location == TensorLocation::kHOST;
    });
}

TensorLocation TensorImpl::getLocation() const noexcept {
    bool const isHost = isOnHost || (isShapeOutput && !isOutput) || (producer == nullptr && isShapeTensor());
    return isHost ? TensorLocation::kHOST : TensorLocation::kDEVICE;
}

void TensorImpl::setBroadcastAcrossBatch(bool broadcast) noexcept {
    network.errors().succeeds([&] {
        requireInput();
        if (broadcast && !network.hasImplicitBatchDimension()) {
            fail("the network's batch is explicit: give '", name, "' a first dimension of 1 instead");
        }
        isBroadcast = broadcast;
        network.forgetPreview();
    });
}

bool TensorImpl::getBroadcastAcrossBatch() const noexcept {
    return network.hasImplicitBatchDimension() &&
           network.errors().valueOr(false, [&] { return network.preview(*this).value.dim(0) == 1; });
}

bool TensorImpl::setDynamicRange(float min, float max) noexcept {
    return network.errors().succeeds([&] {
        checkRange(name, min, max);
        range = {min, max};
        if (type == Type::kInt8) {
            network.noteNewType(*this);
        }
    });
}

void TensorImpl::resetDynamicRange() noexcept {
    range.reset();
    network.noteNewType(*this);
}

float TensorImpl::getDynamicRangeMin() const noexcept { return range ? range->first : NAN; }
float TensorImpl::getDynamicRangeMax() const noexcept { return range ? range->second : NAN; }

} // namespace kiln::api
