// Shows a debug listener the output of each step, dense and row-major, however the step has left it.
#pragma once

#include "core/api/runtime/loaded.h"

#include <kiln/abi/context_options.h>

namespace kiln::api {

/// For one run.
class UnfusedTensors final : public VTensorObserver {
public:
    UnfusedTensors(LoadedEngine& engine, VQueue& queue, IDebugListener& listener)
        : mEngine(engine), mQueue(queue), mListener(listener) {}

    bool observe(char const* name, Tensor const& tensor, bool isOnDevice, VErrorSink& error) noexcept override;

private:
    /// In device memory.
    std::shared_ptr<void> denseCopyOf(Tensor const& tensor, bool isOnDevice) const;

    LoadedEngine& mEngine;
    VQueue& mQueue;
    IDebugListener& mListener;
};

} // namespace kiln::api
