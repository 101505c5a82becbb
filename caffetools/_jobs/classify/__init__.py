"""classify: a trained net's predictions for images, an .npy batch or a database."""
