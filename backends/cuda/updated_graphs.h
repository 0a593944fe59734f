// CUDA graphs for work whose shapes and addresses keep changing. An update takes a quarter of the time of a new graph.
#pragma once

#include "backends/cuda/handles.h"

#include <functional>
#include <unordered_map>
#include <vector>

namespace kiln::cuda {

class UpdatedGraphs {
public:
    /// A graph that launches what `record` captures, which is not called if the key is the series' last one.
    /// Null for work that CUDA cannot record.
    Executable const* find(uint64_t series, uint64_t key, std::function<Recording()> const& record);
    void forget(uint64_t series) { mSeries.erase(series); }
    /// Frees the captures, which takes time that is better spent once a run's last graph is on its way.
    void tidy() { mSpent.clear(); }

private:
    /// An update can change a node's kernel, but not the nodes and edges. Nor its cluster: CUDA reports success for
    /// that, and then gives wrong results.
    struct Form {
        /// For each node.
        std::vector<uint64_t> clusters;
        Executable executable;
    };

    struct Series {
        uint64_t key = 0;
        /// The most recently used comes first.
        std::vector<Form> forms;
        bool isRecordable = true;
    };

    void update(Series& series, Recording recording);

    std::unordered_map<uint64_t, Series> mSeries;
    std::vector<Recording> mSpent;
};

} // namespace kiln::cuda
