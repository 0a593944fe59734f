// An extension of VContext, with the settings that few programs need.
#pragma once

#include <kiln/abi/run.h>

namespace kiln {

/// For VContext::queryInterface, with version 1.
constexpr char const* kContextOptionsId = "kiln.context-options";

/// Implemented by the program. Frozen.
class VTensorObserver {
public:
    /// Gets a tensor as its step has left it, in any layout. The memory holds for the call. False fails the run.
    virtual bool observe(char const* name, Tensor const& tensor, bool isOnDevice, VErrorSink& error) noexcept = 0;

protected:
    ~VTensorObserver() = default;
};

/// Implemented by core, and grows by appending.
class VContextOptions {
public:
    /// While set, steps run one by one and are waited for. The observer gets each output that is not empty, except
    /// those of conversions and those within loops and branches.
    virtual void setObserver(VTensorObserver* observer) noexcept = 0;
    /// Whether steps are named for the device's profiler, as they are at first.
    virtual void setMarkers(bool areOn) noexcept = 0;
    /// The temporaries that have no place in the arena, because their sizes depend on data, come from `memory`. A run
    /// that has used any waits for the device and frees them. With null, the context keeps blocks of its own.
    virtual void setTemporaryMemory(VMemory* memory) noexcept = 0;

protected:
    ~VContextOptions() = default;
};

} // namespace kiln
