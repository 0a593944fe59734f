// Launches of the back end's own kernels that are noted instead of made. Setting a graph's nodes from them takes less
// time than a capture and an update.
#pragma once

#include <kiln/cuda.h>

#include <cuda_runtime_api.h>

#include <array>

namespace kiln::cuda {

/// For VQueue::queryInterface. It gives a LaunchList while the queue wants one filled, and else null.
constexpr char const* kLaunchListId = "kiln.cuda.launches";

/// Of a kernel, each with its size.
using Parameters = Span<Span<char>>;
constexpr size_t kMostParameters = 4;

class LaunchList {
public:
    /// Copies the parameters. A grid without blocks is left out.
    void add(VFunction const& function, Geometry const& geometry, Parameters parameters);
    void clear();

    size_t size() const { return mLaunches.size(); }
    Geometry const& geometry(size_t index) const { return mLaunches[index].geometry; }
    void launchAll(cudaStream_t stream) const;
    /// `nodes` are those of a capture of launchAll(), by a list with the same clusters.
    void setNodes(cudaGraphExec_t executable, Span<cudaGraphNode_t> nodes) const;

private:
    struct Entry {
        VFunction const* function;
        Geometry geometry;
        /// Of its parameters in mBytes.
        std::array<size_t, kMostParameters> starts;
    };

    std::array<void*, kMostParameters> parametersOf(Entry const& entry) const;

    std::vector<Entry> mLaunches;
    std::vector<char> mBytes;
};

} // namespace kiln::cuda
