#include "backends/cudnn/descriptor.h"

#include <algorithm>

namespace kiln::cudnn {
namespace {

std::vector<cudnnBackendDescriptor_t> rawOf(std::vector<Descriptor> const& descriptors) {
    std::vector<cudnnBackendDescriptor_t> raw;
    for (Descriptor const& descriptor : descriptors) {
        raw.push_back(descriptor.raw());
    }
    return raw;
}

} // namespace

void check(cudnnStatus_t status, char const* action) {
    if (status != CUDNN_STATUS_SUCCESS) {
        char reason[512] = "";
        cudnnGetLastErrorString(reason, sizeof reason);
        fail("cuDNN could not ", action, ": ", cudnnGetErrorString(status), " ", static_cast<char const*>(reason));
    }
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
    check(cudnnBackendCreateDescriptor(type, &mObject->raw), "create a descriptor");
}

Descriptor const& Descriptor::set(cudnnBackendAttributeName_t name, Ints const& numbers) const {
    return setItems(name, CUDNN_TYPE_INT64, numbers.size(), numbers.data());
}

Descriptor const& Descriptor::set(cudnnBackendAttributeName_t name, Descriptor const& part) const {
    return set(name, std::vector{part});
}

Descriptor const& Descriptor::set(cudnnBackendAttributeName_t name, std::vector<Descriptor> const& parts) const {
    mObject->referred.insert(mObject->referred.end(), parts.begin(), parts.end());
    return setItems(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(), static_cast<void const*>(rawOf(parts).data()));
}

Descriptor const& Descriptor::setItems(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                                       void const* items) const {
    check(cudnnBackendSetAttribute(raw(), name, type, static_cast<int64_t>(count), items), "set an attribute");
    return *this;
}

Descriptor Descriptor::finalize() const {
    check(cudnnBackendFinalize(raw()), "complete a descriptor");
    return *this;
}

std::vector<Descriptor> Descriptor::parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                          size_t most) const {
    std::vector<Descriptor> found;
    while (found.size() < most) {
        found.emplace_back(type).mObject->referred.push_back(*this);
    }
    size_t const count = getItems(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(rawOf(found).data()));
    found.erase(found.begin() + static_cast<ptrdiff_t>(count), found.end());
    return found;
}

size_t Descriptor::getItems(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t most,
                            void* items) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, static_cast<int64_t>(most), &count, items), "read an attribute");
    return std::min(static_cast<size_t>(count), most);
}

} // namespace kiln::cudnn
