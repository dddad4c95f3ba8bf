import paddle

p = paddle.create_parameter([1], "float32")
p.set_value(paddle.zeros([1]))
optimizer = paddle.optimizer.AdamW(1.0, paddle.to_tensor(0.9), paddle.to_tensor(0.99), parameters=[p], weight_decay=0.0)
path = []
for _ in range(2):
    p.grad = paddle.ones([1])
    optimizer.step()
    path.append(round(p.item(), 3))
print(path)
