objects:
- apiVersion: v1
  kind: Secret
  metadata:
    name: database
    namespace: shop
  stringData:
    password: "<generated>"
    username: shop
- apiVersion: v1
  kind: Secret
  metadata:
    name: database-url
    namespace: shop
  stringData:
    url: postgres://shop:<generated>@db.example.com/shop
