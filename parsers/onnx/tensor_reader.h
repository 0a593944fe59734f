// Tensors of an ONNX file, wherever their elements are kept.
#pragma once

#include "parsers/common/files.h"

namespace kiln::parsers::onnx {

namespace proto {
class SparseTensor;
class Tensor;
} // namespace proto

/// The file that a tensor's `location` means. Fails for one outside the model's folder.
std::string externalPath(std::string const& modelPath, std::string const& location);

class TensorReader {
public:
    /// `path` is the model's, or "".
    explicit TensorReader(std::string path) : mPath(std::move(path)) {}

    /// Moves the elements out of `tensor`.
    Tensor read(proto::Tensor& tensor);
    /// Gives it dense.
    Tensor read(proto::SparseTensor& sparse);

private:
    Bytes externalBytes(proto::Tensor const& tensor, size_t expectedSize);
    Bytes const& externalFile(std::string const& location);

    std::string mPath;
    std::map<std::string, Bytes> mFiles;
};

} // namespace kiln::parsers::onnx
