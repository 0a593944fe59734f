// Plans that a program reads and writes itself.
#pragma once

#include "../object.h"

namespace nvinfer1 {

class IStreamReader : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IStreamReader", 1, 0}; }
    /// Gives how many bytes it read: 0 at the end.
    virtual int64_t read(void* destination, int64_t bytes) = 0;
};

enum class SeekPosition : int32_t { kSET = 0, kCUR = 1, kEND = 2 };
KILN_ENUM_COUNT(SeekPosition, 3);

/// Kiln reads from the current position on, into host memory.
class IStreamReaderV2 : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IStreamReaderV2", 1, 0}; }
    virtual int64_t read(void* destination, int64_t bytes, cudaStream_t stream) noexcept = 0;
    virtual bool seek(int64_t offset, SeekPosition from) noexcept = 0;
};

class IStreamWriter : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IStreamWriter", 1, 0}; }
    /// Gives how many bytes it took. None fails the build.
    virtual int64_t write(void const* data, int64_t bytes) = 0;
};

} // namespace nvinfer1
