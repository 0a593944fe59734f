// A CUDA graph for work whose shapes and addresses keep changing. An update takes a quarter of the time of a new graph.
#pragma once

#include "backends/cuda/handles.h"
#include "backends/cuda/launch_list.h"

#include <functional>
#include <vector>

namespace kiln::cuda {

/// An update can change a node's kernel, but not the nodes and edges. Nor can it change a cluster: CUDA reports success
/// for that, and then gives wrong results. So there is a graph for each of the last few forms of the work.
class UpdatedGraph {
public:
    void update(Recording recording);
    /// `record` captures the list's launches, and is only called for a new form.
    void update(LaunchList const& list, std::function<Recording()> const& record);
    /// After an update.
    Executable const& executable() const { return mForms.front().executable; }

private:
    struct Form {
        /// What an update must leave as it is, node by node.
        std::vector<uint64_t> traits;
        Executable executable;
        /// Of a form that lists update: its capture, and that one's nodes in order.
        Recording recording;
        std::vector<cudaGraphNode_t> nodes;
    };

    /// Brings the first form for which `takesUpdate` holds to the front.
    template <typename TakesUpdate>
    bool findForm(TakesUpdate const& takesUpdate);
    void addForm(Form form);

    /// The most recently used comes first.
    std::vector<Form> mForms;
};

} // namespace kiln::cuda
