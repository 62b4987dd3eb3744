// Run an engine, the TensorRT 8 way.
#include <NvInfer.h>

bool classify(nvinfer1::ICudaEngine* engine, void** buffers, cudaStream_t stream) {
    nvinfer1::IExecutionContext* context = engine->createExecutionContext();
    context->setBindingDimensions(0, nvinfer1::Dims4{1, 3, 224, 224});
    const bool enqueued = context->enqueueV2(buffers, stream, nullptr);
    cudaStreamSynchronize(stream);
    context->destroy();
    return enqueued;
}
