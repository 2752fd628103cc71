"""Operations on whole arrays, of which objectives and metrics are made."""
