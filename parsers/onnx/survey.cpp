#include "parsers/onnx/survey.h"

#include "kiln_onnx.pb.h"
#include "parsers/common/files.h"
#include "parsers/common/node_count.h"
#include "parsers/common/wire.h"

namespace kiln::parsers::onnx {

Survey::Survey(Span<char> file) {
    forFields(file, [&](int field, Span<char> contents) {
        if (field == proto::Model::kGraphFieldNumber) {
            readGraph(contents, 0);
        } else if (field == proto::Model::kFunctionsFieldNumber) {
            readFunction(contents);
        } else if (field == proto::Tensor::kExternalDataFieldNumber) { // A model has no field of this number.
            readExternalEntry(contents);
        }
    });
}

void Survey::readGraph(Span<char> graph, int depth) {
    forFields(graph, [&](int field, Span<char> contents) {
        if (field == proto::Graph::kNodeFieldNumber) {
            readNode(contents, depth);
        } else if (field == proto::Graph::kInitializerFieldNumber) {
            readTensor(contents);
        } else if (field == proto::Graph::kSparseInitializerFieldNumber) {
            readSparseTensor(contents);
        }
    });
}

void Survey::readFunction(Span<char> function) {
    forFields(function, [&](int field, Span<char> contents) {
        if (field == proto::Function::kNodeFieldNumber) {
            readNode(contents, 0);
        } else if (field == proto::Function::kAttributeProtoFieldNumber) {
            readAttribute(contents, 0);
        }
    });
}

void Survey::readNode(Span<char> node, int depth) {
    limitNodeCount(++mNodeCount);
    forFields(node, [&](int field, Span<char> contents) {
        if (field == proto::Node::kAttributeFieldNumber) {
            readAttribute(contents, depth);
        }
    });
}

void Survey::readAttribute(Span<char> attribute, int depth) {
    forFields(attribute, [&](int field, Span<char> contents) {
        if (field == proto::Attribute::kTFieldNumber) {
            readTensor(contents);
        } else if (field == proto::Attribute::kSparseTensorFieldNumber) {
            readSparseTensor(contents);
        } else if (field == proto::Attribute::kGFieldNumber && depth < kMaxDecodedDepth) {
            readGraph(contents, depth + 1);
        }
    });
}

void Survey::readTensor(Span<char> tensor) {
    forFields(tensor, [&](int field, Span<char> contents) {
        if (field == proto::Tensor::kExternalDataFieldNumber) {
            readExternalEntry(contents);
        }
    });
}

void Survey::readSparseTensor(Span<char> sparse) {
    forFields(sparse, [&](int field, Span<char> contents) {
        if (field != proto::SparseTensor::kDimsFieldNumber) {
            readTensor(contents);
        }
    });
}

void Survey::readExternalEntry(Span<char> entry) {
    proto::Entry decoded;
    if (decoded.ParseFromArray(entry.data(), static_cast<int>(entry.size())) && decoded.key() == "location") {
        mLocations.insert(decoded.value());
    }
}

} // namespace kiln::parsers::onnx
