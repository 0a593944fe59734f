// Dimensions of a fixed rank.
#pragma once

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {

class Dims2 : public Dims {
public:
    Dims2() : Dims2(0, 0) {}
    Dims2(int32_t first, int32_t second) : Dims(Dims{2, {first, second}}) {}
};

class DimsHW : public Dims2 {
public:
    DimsHW() = default;
    DimsHW(int32_t height, int32_t width) : Dims2(height, width) {}

    int32_t& h() { return d[0]; }
    int32_t h() const { return d[0]; }
    int32_t& w() { return d[1]; }
    int32_t w() const { return d[1]; }
};

class Dims3 : public Dims2 {
public:
    Dims3() : Dims3(0, 0, 0) {}
    Dims3(int32_t first, int32_t second, int32_t third) : Dims2(first, second) { d[nbDims++] = third; }
};

class Dims4 : public Dims3 {
public:
    Dims4() : Dims4(0, 0, 0, 0) {}
    Dims4(int32_t first, int32_t second, int32_t third, int32_t fourth) : Dims3(first, second, third) {
        d[nbDims++] = fourth;
    }
};

} // namespace nvinfer1
