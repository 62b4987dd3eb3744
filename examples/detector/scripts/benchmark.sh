#!/bin/sh
trtexec --onnx=models/backbone.onnx --fp16 --shapes=image:4x3x32x32
