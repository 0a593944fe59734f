#include "backends/cuda/launch_list.h"

#include "backends/cuda/compiler.h"
#include "backends/cuda/status.h"

namespace kiln::cuda {

void LaunchList::add(VFunction const& function, Geometry const& geometry, Parameters parameters) {
    if (geometry.blocks[0] == 0 || geometry.blocks[1] == 0 || geometry.blocks[2] == 0) {
        return;
    }
    Entry& entry = mLaunches.emplace_back(Entry{&function, geometry, {}});
    for (size_t index = 0; index < parameters.size(); ++index) {
        entry.starts.at(index) = mBytes.size();
        mBytes.insert(mBytes.end(), parameters[index].begin(), parameters[index].end());
    }
}

void LaunchList::clear() {
    mLaunches.clear();
    mBytes.clear();
}

std::array<void*, kMostParameters> LaunchList::parametersOf(Entry const& entry) const {
    std::array<void*, kMostParameters> pointers{};
    for (size_t index = 0; index < kMostParameters; ++index) {
        pointers[index] = const_cast<char*>(mBytes.data()) + entry.starts[index];
    }
    return pointers;
}

void LaunchList::launchAll(cudaStream_t stream) const {
    Checked checked;
    for (Entry const& entry : mLaunches) {
        checked(entry.function->launch(entry.geometry, parametersOf(entry).data(), stream, checked));
    }
}

void LaunchList::setNodes(cudaGraphExec_t executable, Span<cudaGraphNode_t> nodes) const {
    for (size_t index = 0; index < nodes.size(); ++index) {
        auto const& [function, geometry, starts] = mLaunches[index];
        std::array<void*, kMostParameters> pointers = parametersOf(mLaunches[index]);
        cudaKernelNodeParams const node{Compiler::handleOf(*function),
                                        {geometry.blocks[0], geometry.blocks[1], geometry.blocks[2]},
                                        geometry.threads,
                                        geometry.sharedBytes,
                                        pointers.data(),
                                        nullptr};
        check(cudaGraphExecKernelNodeSetParams(executable, nodes[index], &node), "update a graph's node");
    }
}

} // namespace kiln::cuda
