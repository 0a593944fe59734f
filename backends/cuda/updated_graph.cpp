#include "backends/cuda/updated_graph.h"

#include "backends/cuda/driver.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

constexpr size_t kMostForms = 24;

uint64_t clusterWord(uint64_t x, uint64_t y, uint64_t z) { return x << 32U | y << 16U | z; }

std::vector<cudaGraphNode_t> nodesOf(Recording const& recording) {
    size_t count = countNodes(recording);
    std::vector<cudaGraphNode_t> nodes(count);
    check(count == 0 ? cudaSuccess : cudaGraphGetNodes(recording.get(), nodes.data(), &count), "list a graph's nodes");
    return nodes;
}

/// Another's kernel may have a cluster or other needs compiled in, so it only ever replaces itself.
void addKernelAndCluster(cudaGraphNode_t node, std::vector<uint64_t>& traits) {
    static auto const parametersOf = KILN_DRIVER(cuGraphKernelNodeGetParams);
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type), "read a graph's node");
    CUDA_KERNEL_NODE_PARAMS parameters{};
    cudaKernelNodeAttrValue value{};
    if (type == cudaGraphNodeTypeKernel) {
        check(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value),
              "read a graph's node");
        check(parametersOf(node, &parameters), "tell the kernel of a graph's node");
    }
    traits.insert(traits.end(),
                  {reinterpret_cast<uintptr_t>(parameters.func), reinterpret_cast<uintptr_t>(parameters.kern),
                   clusterWord(value.clusterDim.x, value.clusterDim.y, value.clusterDim.z)});
}

/// Of a capture in which each node follows the one before. CUDA lists them in no stated order.
std::vector<cudaGraphNode_t> chainOf(Recording const& recording) {
    std::vector<cudaGraphNode_t> chain(countNodes(recording));
    size_t one = 1;
    if (!chain.empty()) {
        check(cudaGraphGetRootNodes(recording.get(), chain.data(), &one), "read a graph's first node");
    }
    for (size_t index = 1; index < chain.size(); ++index) {
        cudaGraphEdgeData edge{};
        check(cudaGraphNodeGetDependentNodes(chain[index - 1], &chain[index], &edge, &one), "follow a graph's edge");
    }
    return chain;
}

} // namespace

template <typename TakesUpdate>
bool UpdatedGraph::findForm(TakesUpdate const& takesUpdate) {
    auto const form = std::ranges::find_if(mForms, takesUpdate);
    return form != mForms.end() && (std::rotate(mForms.begin(), form, form + 1), true);
}

void UpdatedGraph::addForm(Form form) {
    mForms.insert(mForms.begin(), std::move(form));
    mForms.resize(std::min(mForms.size(), kMostForms));
}

void UpdatedGraph::update(Recording recording) {
    std::vector<uint64_t> traits;
    for (cudaGraphNode_t node : nodesOf(recording)) {
        addKernelAndCluster(node, traits);
    }
    auto const takesUpdate = [&](Form const& form) {
        cudaGraphExecUpdateResultInfo result{};
        return form.recording == nullptr && form.traits == traits &&
               (cudaGraphExecUpdate(form.executable.get(), recording.get(), &result) == cudaSuccess ||
                (cudaGetLastError(), false));
    };
    if (!findForm(takesUpdate)) {
        addForm({std::move(traits), instantiate(recording)});
    }
}

void UpdatedGraph::update(LaunchList const& list, std::function<Recording()> const& record) {
    std::vector<uint64_t> traits(list.size());
    for (size_t index = 0; index < list.size(); ++index) {
        uint32_t const* const cluster = list.geometry(index).cluster;
        traits[index] = clusterWord(cluster[0], cluster[1], cluster[2]);
    }
    if (findForm([&](Form const& form) { return form.recording != nullptr && form.traits == traits; })) {
        list.setNodes(executable().get(), mForms.front().nodes);
        return;
    }
    Form form{std::move(traits), nullptr, record()};
    form.executable = instantiate(form.recording);
    form.nodes = chainOf(form.recording);
    addForm(std::move(form));
}

} // namespace kiln::cuda
