// The objects of cuDNN's back-end interface, which are all lists of typed attributes.
#pragma once

#include <kiln/sdk/run.h>

#include <cudnn.h>

namespace kiln::cudnn {

/// `action` completes "could not ...".
void check(cudnnStatus_t status, char const* action);

/// Copies share one object, which keeps alive the descriptors that it refers to.
class Descriptor {
public:
    explicit Descriptor(cudnnBackendDescriptorType_t type);

    cudnnBackendDescriptor_t raw() const { return mObject->raw; }

    template <typename Item>
    Descriptor const& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Item item) const {
        return setItems(name, type, 1, static_cast<void const*>(&item));
    }
    Descriptor const& set(cudnnBackendAttributeName_t name, Ints const& numbers) const;
    Descriptor const& set(cudnnBackendAttributeName_t name, Descriptor const& part) const;
    Descriptor const& set(cudnnBackendAttributeName_t name, std::vector<Descriptor> const& parts) const;
    Descriptor const& setItems(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                               void const* items) const;

    Descriptor finalize() const;
    /// False when cuDNN does not support what is described.
    bool tryFinalize() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }

    /// Up to `most` items.
    template <typename Item>
    std::vector<Item> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t most = 1) const {
        std::vector<Item> items(most);
        items.resize(getItems(name, type, most, items.data()));
        return items;
    }
    std::vector<Descriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                  size_t most) const;

private:
    struct Object {
        cudnnBackendDescriptor_t raw = nullptr;
        std::vector<Descriptor> referred;

        ~Object() { cudnnBackendDestroyDescriptor(raw); }
    };

    size_t getItems(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t most, void* items) const;

    std::shared_ptr<Object> mObject = std::make_shared<Object>();
};

} // namespace kiln::cudnn
