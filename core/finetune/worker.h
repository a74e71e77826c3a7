#pragma once

#include "core/finetune/host/job.h"
#include "core/journal/journal_writer.h"

// The worker's commands. This header includes nothing of LibTorch. All throw Error.
namespace stepscope::finetune {

/// Throws where the loaded LibTorch is not the one that the worker was compiled against.
void checkTorchVersion();

void train(const Job& job, JournalWriter& journal);

/// Writes the first step's loss and gradients to a safetensors file, to compare with other implementations.
void writeGradients(const Job& job, const std::filesystem::path& output);

/// One line of JSON: the device, and the FLOP/s of a matrix multiply at each precision.
std::string measureDevice(const FinetuneSpec& spec);

bool isOutOfMemory(const std::exception& failure);

/// A message for the user in place of LibTorch's, which has a stack trace.
std::string describeFailure(const std::exception& failure);

} // namespace stepscope::finetune
