// Runs a piece of ONNX Runtime's graph, from any number of threads.
#pragma once

#include "tools/onnxruntime/device_memory.h"
#include "tools/onnxruntime/workshop.h"

#include <deque>

namespace kiln::ort {

/// One engine takes the lengths that the model declares. It is built at once, or at the first run where only that tells
/// the inputs' ranks. ONNX Runtime holds no program to the declared lengths, so others get an engine when they come.
class FusedNode final : public NodeComputeInfo {
public:
    /// `memory` is null where tensors lie on the host.
    FusedNode(Graph const* graph, Node const* fused, Workshop& workshop, DeviceMemory* memory);

private:
    class Variant;
    using Inputs = std::map<std::string, TensorView>;
    using Ranks = std::vector<size_t>;

    void run(KernelContext* context);
    Variant& variantFor(Ranks const& ranks);
    std::shared_ptr<Variant> buildFor(Inputs const& inputs, std::string const& refusal);
    Array onHost(TensorView const& tensor) const;

    Workshop& mWorkshop;
    DeviceMemory* mMemory;
    /// In the order of mModel.
    driver::Strings mInputs;
    /// The fused node's, by name.
    std::map<std::string, size_t> mInputNumbers;
    std::map<std::string, size_t> mOutputNumbers;
    std::string mModel;
    std::mutex mMutex;
    /// The engine, or why there is none.
    std::map<Ranks, std::pair<std::shared_ptr<Variant>, std::string>> mDeclared;
    /// The newest comes first.
    std::deque<std::shared_ptr<Variant>> mOthers;
};

} // namespace kiln::ort
