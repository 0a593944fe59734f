// What a kernel sees while it is configured and while it runs. Core implements all of it.
#pragma once

#include <kiln/abi/dim.h>

namespace kiln {

class VGraph;
class VQueue;

/// How elements lie in memory.
enum class Layout : int32_t {
    kLinear,       ///< Dense and row-major.
    kChannelsLast, ///< Dense, with axis 1 innermost.
    kTransposed,   ///< Dense, with the last two axes swapped.
    kBlocked8,     ///< [N][C/8][...][8], the last block padded with zeros. Strides mean nothing.
    kBlocked16,
    kStrided, ///< Whatever its strides say; they may be 0 or negative.
    kPacked,  ///< A constant that the kernel takes from ValueInfo::data: no memory is planned for it.
};

/// A tensor with all sizes known. Strides count elements; an axis of length 1 has stride 0.
struct TensorShape {
    Type type;
    Layout layout;
    int32_t rank;
    int64_t dims[kMaxRank];
    int64_t strides[kMaxRank];
};

class VShapes {
public:
    virtual TensorShape const* input(size_t index) const noexcept = 0;
    /// For a node with symbols, valid once they are all resolved.
    virtual TensorShape const* output(size_t index) const noexcept = 0;
    virtual int64_t evaluate(Dim dim) const noexcept = 0;

protected:
    ~VShapes() = default;
};

/// Device memory, through the user's allocator where there is one. Blocks are 256-byte aligned.
class VMemory {
public:
    virtual void* allocate(size_t bytes, VErrorSink& error) noexcept = 0;
    virtual void free(void* block) noexcept = 0;

protected:
    ~VMemory() = default;
};

/// An execution context, as a kernel may use it.
class VSite {
public:
    /// Null in an op's reference.
    virtual VQueue* queue() noexcept = 0;
    virtual VMemory* memory() noexcept = 0;
    /// For vendor handles and other state of one context. Null until attached.
    virtual VObject* attachment(char const* key) noexcept = 0;
    /// Released with the context, after its launchers.
    virtual void attach(char const* key, VObject* object) noexcept = 0;

protected:
    ~VSite() = default;
};

struct Tensor {
    TensorShape shape;
    void* data;
};

/// One run of one node. Nothing obtained here may be kept after it.
class VRun : public VShapes {
public:
    virtual void const* inputData(size_t index) const noexcept = 0;
    virtual void* outputData(size_t index) const noexcept = 0;
    /// The queue's native stream: a cudaStream_t on CUDA.
    virtual void* stream() const noexcept = 0;
    virtual VSite* site() noexcept = 0;
    /// Scratch memory; a later call may move it. Free of cost up to the offer's `workspaceBytes`.
    virtual void* workspace(size_t bytes, VErrorSink& error) noexcept = 0;
    /// Gives one of the node's symbols its value. The outputs exist once all have one.
    virtual bool resolve(Dim symbol, int64_t value, VErrorSink& error) noexcept = 0;
    /// Runs a subgraph of this node on dense row-major tensors in the device's memory. The results stay
    /// until its next call, whose inputs they must not be. Without `runsOnHost`, the call may be recorded.
    virtual bool call(VGraph const* subgraph, Span<Tensor> inputs, Tensor* outputs, VErrorSink& error) noexcept = 0;

protected:
    ~VRun() = default;
};

} // namespace kiln
