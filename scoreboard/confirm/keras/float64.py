import keras  # with KERAS_BACKEND=torch

p = keras.Variable([0.0], dtype="float64")
optimizer = keras.optimizers.AdamW(learning_rate=0.1, epsilon=0.0, weight_decay=0.0)
optimizer.apply([keras.ops.convert_to_tensor([1.0], "float64")], [p])
print(round(p.value.item(), 12))
