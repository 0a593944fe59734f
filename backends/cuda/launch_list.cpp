#include "backends/cuda/launch_list.h"

#include "backends/cuda/compiler.h"
#include "backends/cuda/driver.h"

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
    static auto const setNode = KILN_DRIVER(cuGraphExecKernelNodeSetParams);
    for (size_t index = 0; index < nodes.size(); ++index) {
        Geometry const& geometry = mLaunches[index].geometry;
        std::array<void*, kMostParameters> pointers = parametersOf(mLaunches[index]);
        CUDA_KERNEL_NODE_PARAMS const node{Compiler::handleOf(*mLaunches[index].function),
                                           geometry.blocks[0],
                                           geometry.blocks[1],
                                           geometry.blocks[2],
                                           geometry.threads,
                                           1,
                                           1,
                                           geometry.sharedBytes,
                                           pointers.data()};
        check(setNode(executable, nodes[index], &node), "update a graph's node");
    }
}

} // namespace kiln::cuda
