import keras  # with KERAS_BACKEND=torch

p = keras.Variable([0.0], dtype="bfloat16")
optimizer = keras.optimizers.AdamW(learning_rate=0.001, weight_decay=0.0)
optimizer.apply([keras.ops.convert_to_tensor([1.0], "bfloat16")], [p])
print(round(p.value.item(), 4))
