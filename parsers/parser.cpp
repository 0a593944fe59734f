// The entry points of kiln/abi/parser.h and data_files.h.
#include "parsers/common/import.h"
#include "parsers/common/node_count.h"
#include "parsers/common/report.h"
#include "parsers/data_files.h"
#include "parsers/formats.h"

namespace kiln::parsers {

namespace {

Dialect const& dialectOf(ModelFormat format) {
    switch (format) {
    case ModelFormat::kCaffe: return caffe::dialect();
    case ModelFormat::kUff: return uff::dialect();
    default: return onnx::dialect();
    }
}

class Parse {
public:
    explicit Parse(ParseRequest const& request) {
        // An older program's request is shorter, and the rest stays empty.
        std::memcpy(static_cast<void*>(&mRequest), &request, std::min<size_t>(request.size, sizeof mRequest));
    }

    void run(Graph const& graph) {
        std::vector<Problem> problems;
        ProblemKind stage = ProblemKind::kUnreadable;
        try {
            Model const model = read();
            limitNodeCount(model);
            if (mRequest.nodeCount != nullptr) {
                *mRequest.nodeCount = model.graph.nodes.size();
            }
            stage = ProblemKind::kInvalidGraph;
            problems = Import(mRequest, dialectOf(mRequest.format), model).run(graph);
        } catch (Error const& error) {
            tellClient({stage, error.what()});
            throw;
        }
        for (Problem const& problem : problems) {
            tellClient(problem);
        }
        if (!problems.empty()) {
            fail(mLabel, " has ", problems.size(), problems.size() == 1 ? " node" : " nodes",
                 " that cannot be imported:", groupedReport(problems));
        }
    }

private:
    Model read() {
        Source const source(mRequest.model);
        mLabel = source.label();
        source.refuseImpostors();
        if (mRequest.format == ModelFormat::kDetect) {
            mRequest.format = source.detectFormat();
        }
        if (mRequest.format == ModelFormat::kCaffe) {
            return readCaffe(source);
        }
        if (isGiven(mRequest.weights)) {
            fail(mLabel, " is no Caffe prototxt, so it takes no separate weights");
        }
        return mRequest.format == ModelFormat::kUff ? uff::readModel(source)
                                                    : onnx::readModel(source, mRequest.initializers);
    }

    Model readCaffe(Source const& prototxt) const {
        if (!isGiven(mRequest.weights)) {
            return caffe::readModel(prototxt, nullptr);
        }
        Source const weights(mRequest.weights);
        weights.refuseImpostors();
        return caffe::readModel(prototxt, &weights);
    }

    void tellClient(Problem const& problem) const {
        if (mRequest.client != nullptr) {
            mRequest.client->problem({sizeof(ParseProblem), problem.kind, problem.index, problem.node.c_str(),
                                      problem.type.c_str(), problem.message.c_str()});
        }
    }

    ParseRequest mRequest{};
    std::string mLabel;
};

} // namespace

} // namespace kiln::parsers

using namespace kiln;
using namespace kiln::parsers;

bool kilnParseModel(ParseRequest const* request, VGraph* graph, VErrorSink* error) noexcept {
    return guard(*error, [&] { return Parse(*request).run(*graph), true; });
}

bool kilnParseTensor(ModelFormat format, ModelSource const* source, VTensorSink* tensor, VErrorSink* error) noexcept {
    return guard(*error, [&] {
        Source const file(*source);
        file.refuseImpostors();
        auto const [name, read] = format == ModelFormat::kCaffe ? caffe::readTensor(file) : onnx::readTensor(file);
        if (!read.foreignType.empty()) {
            fail(file.label(), " is of type ", read.foreignType, ", which Kiln does not support");
        }
        tensor->take(name.c_str(), read.type, read.shape, read.elements.span.data());
        return true;
    });
}

bool kilnSupportsOperator(ModelFormat format, char const* type) noexcept {
    return dialectOf(format).find(type) != nullptr || dialectOf(format).findPluginNode(type) != nullptr;
}

bool kilnListDataFiles(char const* path, VByteSink* paths, VErrorSink* error) noexcept {
    return guard(*error, [&] {
        for (std::string const& file : onnx::externalFiles(Source({path, {}}))) {
            paths->write(file.c_str(), file.size() + 1);
        }
        return true;
    });
}
