// Records in which programs keep the parameters of detection plugins. Nothing in Kiln reads one.
#pragma once

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {
namespace plugin {

struct Quadruple {
    int32_t data[4];
};

struct PriorBoxParameters {
    float* minSize;
    float* maxSize;
    float* aspectRatios;
    int32_t numMinSize, numMaxSize, numAspectRatios;
    bool flip, clip;
    float variance[4];
    int32_t imgH, imgW;
    float stepH, stepW, offset;
};

struct GridAnchorParameters {
    float minSize, maxSize;
    float* aspectRatios;
    int32_t numAspectRatios, H, W;
    float variance[4];
};

struct RPROIParams {
    int32_t poolingH, poolingW, featureStride, preNmsTop, nmsMaxOut, anchorsRatioCount, anchorsScaleCount;
    float iouThreshold, minBoxSize, spatialScale;
};

enum class CodeTypeSSD : int32_t { CORNER = 0, CENTER_SIZE = 1, CORNER_SIZE = 2, TF_CENTER = 3 };

struct DetectionOutputParameters {
    bool shareLocation, varianceEncodedInTarget;
    int32_t backgroundLabelId, numClasses, topK, keepTopK;
    float confidenceThreshold, nmsThreshold;
    CodeTypeSSD codeType;
    int32_t inputOrder[3];
    bool confSigmoid, isNormalized;
    bool isBatchAgnostic = true;
};

/// YOLO 9000's hierarchy of classes.
struct softmaxTree {
    int32_t* leaf;
    int32_t n;
    int32_t* parent;
    int32_t* child;
    int32_t* group;
    char** name;
    int32_t groups;
    int32_t* groupSize;
    int32_t* groupOffset;
};

struct RegionParameters {
    int32_t num, coords, classes;
    softmaxTree* smTree;
};

struct NMSParameters {
    bool shareLocation;
    int32_t backgroundLabelId, numClasses, topK, keepTopK;
    float scoreThreshold, iouThreshold;
    bool isNormalized;
};

} // namespace plugin
} // namespace nvinfer1
