// What each format's folder gives: readers, and a table of rules.
#pragma once

#include "parsers/common/files.h"
#include "parsers/common/rules.h"

namespace kiln::parsers {

struct NamedTensor {
    std::string name;
    Tensor tensor;
};

namespace onnx {
Model readModel(Source const& given, Span<GivenInitializer> initializers);
NamedTensor readTensor(Source const& source);
/// The paths of the external data of a model or a tensor.
Names externalFiles(Source const& source);
Dialect const& dialect();
} // namespace onnx

namespace caffe {
/// `weights` may be null.
Model readModel(Source const& prototxt, Source const* weights);
NamedTensor readTensor(Source const& source);
Dialect const& dialect();
} // namespace caffe

namespace uff {
Model readModel(Source const& source);
Dialect const& dialect();
} // namespace uff

} // namespace kiln::parsers
