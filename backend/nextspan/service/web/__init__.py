"""What answers over HTTP. It only notes what is asked, and reads what jobs have left."""
