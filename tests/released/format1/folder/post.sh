#!/bin/bash
echo "$@" >>post.calls
until [ -e post-may-end ]; do sleep 0.3; done
