// From a prototxt and a .caffemodel to a Model.
#include "kiln_caffe.pb.h"
#include "parsers/caffe/prototxt.h"
#include "parsers/formats.h"

#include <algorithm>

namespace kiln::parsers::caffe {

namespace {

using BlobsByLayer = std::map<std::string, std::vector<Tensor>>;

Tensor readBlob(proto::Blob const& blob) {
    Ints const shape = blob.has_shape() || !blob.has_num()
                           ? Ints(blob.shape().dim().begin(), blob.shape().dim().end())
                           : Ints{blob.num(), blob.channels(), blob.height(), blob.width()};
    return blob.double_data().empty()
               ? makeTensor(Type::kFloat32, shape,
                            Bytes::adopt(std::vector<float>(blob.data().begin(), blob.data().end())))
               : tensorOfNumbers(Type::kFloat32, shape, blob.double_data());
}

BlobsByLayer readWeights(Source const& source) {
    proto::Net net;
    source.decode(net, "a .caffemodel");
    BlobsByLayer blobs;
    auto const add = [&](auto const& layer) {
        if (layer.blobs_size() > 0) {
            blobs[layer.name()].clear();
            std::ranges::transform(layer.blobs(), std::back_inserter(blobs[layer.name()]), readBlob);
        }
    };
    std::ranges::for_each(net.layers(), add);
    std::ranges::for_each(net.layer(), add);
    return blobs;
}

/// Old files write InnerProduct as INNER_PRODUCT.
std::string modernType(std::string const& oldType) {
    std::string letters = oldType;
    std::erase(letters, '_');
    for (Rules const table : dialect().tables) {
        for (Rule const& rule : table) {
            if (std::ranges::equal(rule.type, letters, {}, [](unsigned char letter) { return std::toupper(letter); })) {
                return std::string(rule.type);
            }
        }
    }
    return oldType;
}

/// A rule of `include` or `exclude`, against the test phase with no level and no stage.
bool holdsForInference(Field const* rule) {
    Ints const lowest = rule->integers("min_level");
    return rule->string("phase") != "TRAIN" && rule->all("stage").empty() && (lowest.empty() || lowest[0] <= 0);
}

bool isForInference(Field const& layer) {
    auto const includes = layer.all("include");
    return includes.empty() ? std::ranges::none_of(layer.all("exclude"), holdsForInference)
                            : std::ranges::any_of(includes, holdsForInference);
}

/// Fields that say how to train, which kernel to take, or how to show the results.
bool isInert(std::string const& field) {
    return field.ends_with("filler") || field == "engine" || field.starts_with("cudnn_") ||
           field == "conv_algos_override" || field.starts_with("save_") || field.starts_with("visualize");
}

/// Nested names are joined with dots, and repeated fields become lists.
void addAttributes(SourceAttributes& attributes, Field const& message, std::string const& prefix) {
    for (Field const& field : message.fields) {
        if (isInert(field.name)) {
            continue;
        }
        auto const& given = field.value;
        if (given.integers.empty() && given.reals.empty() && given.strings.empty()) {
            addAttributes(attributes, field, prefix + field.name + ".");
            continue;
        }
        SourceAttribute& list = attributes[prefix + field.name];
        list.strings.insert(list.strings.end(), given.strings.begin(), given.strings.end());
        list.integers.insert(list.integers.end(), given.integers.begin(), given.integers.end());
        if (!list.reals.empty() || !given.reals.empty()) {
            list.reals.insert(list.reals.end(), list.integers.begin(), list.integers.end());
            list.reals.insert(list.reals.end(), given.reals.begin(), given.reals.end());
            list.integers.clear();
        }
    }
}

class NetReader {
public:
    explicit NetReader(BlobsByLayer blobs) : mBlobs(std::move(blobs)) {}

    Model read(Field const& net) {
        std::vector<Ints> shapes = shapesIn(net, "input_shape");
        Ints const lengths = net.integers("input_dim");
        for (auto first = lengths.begin(); lengths.end() - first >= 4; first += 4) {
            shapes.emplace_back(first, first + 4);
        }
        addInputs(net.strings("input"), shapes);
        for (Field const& field : net.fields) {
            if ((field.name == "layer" || field.name == "layers") && isForInference(field)) {
                addLayer(field, field.name == "layers" ? modernType(field.string("type")) : field.string("type"));
            }
        }
        for (std::string const& unread : unreadTensors(mModel.graph)) {
            mModel.graph.outputs.push_back(latest(mBlobNames.at(unread)) == unread ? mBlobNames.at(unread) : unread);
        }
        return std::move(mModel);
    }

private:
    static std::vector<Ints> shapesIn(Field const& message, char const* name) {
        std::vector<Ints> shapes;
        for (Field const* shape : message.all(name)) {
            shapes.push_back(shape->integers("dim"));
        }
        return shapes;
    }

    std::string latest(std::string const& blob) const {
        return mModel.lastVersions.contains(blob) ? mModel.lastVersions.at(blob) : blob;
    }

    /// A blob that is written again, as by a layer that works in place, gets a new name.
    std::string newVersion(std::string const& blob, std::string const& layer) {
        std::string name = blob;
        while (!mBlobNames.emplace(name, blob).second) {
            name += "/" + layer;
            mModel.lastVersions[blob] = name;
        }
        return name;
    }

    void addInputs(Names const& names, std::vector<Ints> const& shapes) {
        for (size_t index = 0; index < names.size(); ++index) {
            SourceInput input{newVersion(names[index], "input")};
            if (shapes.size() == 1 || index < shapes.size()) {
                input.shape.emplace();
                for (int64_t const length : shapes[shapes.size() == 1 ? 0 : index]) {
                    input.shape->push_back({length});
                }
            }
            mModel.graph.inputs.push_back(input);
        }
    }

    void addLayer(Field const& layer, std::string const& type) {
        if (type == "Input") {
            auto const settings = layer.all("input_param");
            return addInputs(layer.strings("top"),
                             settings.empty() ? std::vector<Ints>() : shapesIn(*settings[0], "shape"));
        }
        if (type.empty()) {
            fail("layer '", layer.string("name"),
                 "' has no type; a file of before 2014 needs Caffe's upgrade_net_proto_text");
        }
        SourceNode node{.name = layer.string("name"), .type = type};
        for (std::string const& bottom : layer.strings("bottom")) {
            node.inputs.push_back(latest(bottom));
        }
        for (std::string const& top : layer.strings("top")) {
            node.outputs.push_back(newVersion(top, node.name));
        }
        for (Field const& field : layer.fields) {
            if (field.name.ends_with("_param")) {
                addAttributes(node.attributes, field, "");
            }
        }
        for (Tensor const& blob : mBlobs[node.name]) {
            node.weights.push_back(text(node.name, "/blob", node.weights.size()));
            mModel.graph.constants[node.weights.back()] = blob;
        }
        mModel.graph.nodes.push_back(std::move(node));
    }

    BlobsByLayer mBlobs;
    Model mModel;
    /// The file's name for each version of a blob.
    std::map<std::string, std::string> mBlobNames;
};

} // namespace

Model readModel(Source const& prototxt, Source const* weights) {
    Field const net = readPrototxt(prototxt);
    if (net.all("layer").empty() && net.all("layers").empty()) {
        fail(prototxt.label(), " is not a Caffe network: it has no layers");
    }
    return NetReader(weights != nullptr ? readWeights(*weights) : BlobsByLayer()).read(net);
}

NamedTensor readTensor(Source const& source) {
    proto::Blob blob;
    source.decode(blob, "a Caffe blob");
    return {"", readBlob(blob)};
}

} // namespace kiln::parsers::caffe
