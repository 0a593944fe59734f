// Sources of data for INT8 calibration.
#pragma once

#include "object.h"

namespace nvinfer1 {

enum class CalibrationAlgoType : int32_t {
    kLEGACY_CALIBRATION = 0,
    kENTROPY_CALIBRATION = 1,
    kENTROPY_CALIBRATION_2 = 2,
    kMINMAX_CALIBRATION = 3,
};
KILN_ENUM_COUNT(CalibrationAlgoType, 4);

class KILN_VERSIONED IInt8LegacyCalibrator;

class KILN_VERSIONED IInt8Calibrator KILN_VERSIONED_BASE {
public:
    virtual int32_t getBatchSize() const noexcept = 0;
    /// Writes a device pointer for each named input. False when the data has run out.
    virtual bool getBatch(void* bindings[], char const* names[], int32_t count) noexcept = 0;
    /// Null when there is none.
    virtual void const* readCalibrationCache(std::size_t& size) noexcept = 0;
    virtual void writeCalibrationCache(void const* cache, std::size_t size) noexcept = 0;
    virtual CalibrationAlgoType getAlgorithm() noexcept = 0;
    virtual ~IInt8Calibrator() noexcept = default; // NOLINT(modernize-use-override): in 8.6 it has no base.
    /// Kiln's own: a program may have been compiled without RTTI.
    virtual IInt8LegacyCalibrator const* asLegacy() const noexcept { return nullptr; }
};

class KILN_VERSIONED IInt8EntropyCalibrator : public IInt8Calibrator {
public:
    KILN_INTERFACE("IInt8EntropyCalibrator")
    CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class KILN_VERSIONED IInt8EntropyCalibrator2 : public IInt8Calibrator {
public:
    KILN_INTERFACE("IInt8EntropyCalibrator2")
    CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class KILN_VERSIONED IInt8MinMaxCalibrator : public IInt8Calibrator {
public:
    KILN_INTERFACE("IInt8MinMaxCalibrator")
    CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

class KILN_VERSIONED IInt8LegacyCalibrator : public IInt8Calibrator {
public:
    KILN_INTERFACE("IInt8Calibrator")
    CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
    virtual double getQuantile() const noexcept = 0;
    virtual double getRegressionCutoff() const noexcept = 0;
    virtual void const* readHistogramCache(std::size_t& size) noexcept = 0;
    virtual void writeHistogramCache(void const* cache, std::size_t size) noexcept = 0;
    IInt8LegacyCalibrator const* asLegacy() const noexcept final { return this; }
};

enum class QuantizationFlag : int32_t { kCALIBRATE_BEFORE_FUSION = 0 };
KILN_ENUM_COUNT(QuantizationFlag, 1);
using QuantizationFlags = uint32_t;

} // namespace nvinfer1
