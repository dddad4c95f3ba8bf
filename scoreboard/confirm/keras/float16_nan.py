import keras  # with KERAS_BACKEND=torch

p = keras.Variable([0.0], dtype="float16")
optimizer = keras.optimizers.AdamW(epsilon=1e-8, weight_decay=0.0)
optimizer.apply([keras.ops.convert_to_tensor([0.0], "float16")], [p])
print(round(p.value.item(), 4))
