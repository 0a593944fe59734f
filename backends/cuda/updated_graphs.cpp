#include "backends/cuda/updated_graphs.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

constexpr size_t kMostForms = 24;
constexpr size_t kMostSpent = 32;

/// 0 for a node that is no kernel.
std::vector<uint64_t> clustersOf(Recording const& recording) {
    size_t count = countNodes(recording);
    std::vector<cudaGraphNode_t> nodes(count);
    check(count == 0 ? cudaSuccess : cudaGraphGetNodes(recording.get(), nodes.data(), &count), "list a graph's nodes");
    std::vector<uint64_t> clusters(count);
    for (size_t index = 0; index < count; ++index) {
        cudaGraphNodeType type{};
        check(cudaGraphNodeGetType(nodes[index], &type), "read a graph's node");
        if (cudaKernelNodeAttrValue value{}; type == cudaGraphNodeTypeKernel) {
            check(cudaGraphKernelNodeGetAttribute(nodes[index], cudaLaunchAttributeClusterDimension, &value),
                  "read a graph's node");
            clusters[index] = 1 + (uint64_t{value.clusterDim.x} << 48U | uint64_t{value.clusterDim.y} << 32U |
                                   value.clusterDim.z << 16U);
        }
    }
    return clusters;
}

} // namespace

Executable const* UpdatedGraphs::find(uint64_t series, uint64_t key, std::function<Recording()> const& record) {
    Series& found = mSeries[series];
    if (found.isRecordable && (found.key != key || found.forms.empty())) {
        try {
            update(found, record());
            found.key = key;
        } catch (Error const&) {
            // A direct launch then either works or reports the fault itself.
            found = {.isRecordable = false};
        }
    }
    return found.isRecordable ? &found.forms.front().executable : nullptr;
}

void UpdatedGraphs::update(Series& series, Recording recording) {
    std::vector<uint64_t> clusters = clustersOf(recording);
    std::vector<Form>& forms = series.forms;
    auto const takesUpdate = [&](Form const& form) {
        cudaGraphExecUpdateResultInfo result{};
        return form.clusters == clusters &&
               (cudaGraphExecUpdate(form.executable.get(), recording.get(), &result) == cudaSuccess ||
                (cudaGetLastError(), false));
    };
    if (auto const form = std::ranges::find_if(forms, takesUpdate); form != forms.end()) {
        std::rotate(forms.begin(), form, form + 1);
    } else {
        forms.insert(forms.begin(), {std::move(clusters), instantiate(recording)});
        forms.resize(std::min(forms.size(), kMostForms));
    }
    if (mSpent.size() == kMostSpent) {
        tidy();
    }
    mSpent.push_back(std::move(recording));
}

} // namespace kiln::cuda
